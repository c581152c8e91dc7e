"""What happens to one window: search, fallback, accounting and word times."""
