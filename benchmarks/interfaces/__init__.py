"""Times each feature through each interface that users call, with default settings."""
