"""A stand-in for MLIR-AIE 1.4.1, written from its `python/` and `tools/aiecc`.

It keeps the order of the real arguments as far as it takes them, what is refused, and when a core's
function and the sequence are run. Compiling writes down what was built, for the stand-in pyxrt.
"""
