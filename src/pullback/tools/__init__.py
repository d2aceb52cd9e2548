"""Tools around the engine: drawing, finding NaNs, saving and loading."""
