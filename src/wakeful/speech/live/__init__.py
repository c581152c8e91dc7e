"""Captions for sound that is still arriving."""
