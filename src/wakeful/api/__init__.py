"""The public classes: the one place that joins models to back ends."""
