"""The `gpu` and `torch:` devices: the same graphs, through PyTorch."""
