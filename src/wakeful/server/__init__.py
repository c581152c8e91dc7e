"""The resident process, and the protocols that it speaks."""
