"""One module per peer's model format: `python -m benchmarks.converters.NAME CHECKPOINT TARGET`.

Every peer gets the very weights that Wakeful loads, converted from the hub's layout.
"""
