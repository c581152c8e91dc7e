"""Segments as fixed-shape ONNX graphs, for the vendors' NPU runtimes."""
