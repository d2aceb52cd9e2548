"""The layers. Each holds parameters and settings, and calls a function of `nn.functional`."""
