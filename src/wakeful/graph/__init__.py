"""The op graph, and the protocols between it and the back ends."""
