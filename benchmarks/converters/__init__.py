"""One module per peer's model format: `python -m benchmarks.converters.NAME CHECKPOINT TARGET`.

Every peer gets the very weights that Wakeful loads, converted from the hub's layout. A converter
that builds on another's result is given that folder as a third argument.
"""
