"""Number formats, in NumPy."""
