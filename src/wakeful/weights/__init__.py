"""Checkpoints, and the cache of packed weights."""
