"""A strict stand-in for MLIR-AIE 1.4.1. It takes only that release's arguments, by their names."""
