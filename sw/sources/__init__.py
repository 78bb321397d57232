"""Sources: what a path, or data in memory, gives a network. No PyTorch."""
