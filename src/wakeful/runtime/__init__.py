"""Places ops on devices and runs the result. It knows only the back-end protocols."""
