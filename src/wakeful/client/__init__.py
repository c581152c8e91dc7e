"""A running daemon's models, used from another process."""
