"""Whole jobs on a GPU, beside transformers on that GPU.

The weights are random, in the real models' shapes, so no network is needed. Each engine has a
process for each model. All load, compile and warm up at once, and are then timed in turn.
"""
