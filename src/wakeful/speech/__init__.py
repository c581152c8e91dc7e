"""Speech recognition for any model: voice activity, windows, batches, live sound and writers."""
