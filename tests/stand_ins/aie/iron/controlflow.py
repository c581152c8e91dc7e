"""After python/iron/controlflow.py and python/helpers/dialects/scf.py."""

from wakeful.backends.xdna.design import Parameter, Repeat

blocks = []  # the steps of the core being resolved, and of each open loop in it


def range_(stop):
    if not isinstance(stop, int | Parameter):
        raise ValueError(f"a loop takes an integer or a loaded value, not {type(stop)}")
    assert stop != 1, "a constant loop of one trip is miscompiled (issue 1547)"
    blocks.append([])
    yield object()
    body = blocks.pop()
    blocks[-1].append(Repeat(stop, tuple(body)))
