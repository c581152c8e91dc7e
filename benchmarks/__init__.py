"""Compares Wakeful with other Whisper engines: see `speed`, `accuracy` and `chart`."""
