"""Models: each describes itself as graphs, and names no device."""
