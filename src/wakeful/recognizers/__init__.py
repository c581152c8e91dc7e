"""The speech models, each in a folder of its own. `registry.py` lists them."""
