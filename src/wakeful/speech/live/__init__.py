"""Transcribes audio that is still arriving."""
