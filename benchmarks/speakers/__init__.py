"""Speaker labels: their accuracy, time and memory."""
