"""The few tricks that lean on the interpreter or the process, each alone with its reason."""
