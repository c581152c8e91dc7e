"""Speech recognition for any model: VAD, windows, the engine, live sessions and writers."""
