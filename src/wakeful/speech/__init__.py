"""Speech recognition: audio, windows, decoding, word times and writers."""
