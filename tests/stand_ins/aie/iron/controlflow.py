from wakeful.backends.xdna.old_design import Repeat

traces = []  # the steps of the core being traced, and of each open loop in it


def range_(count):
    assert count > 1
    traces.append([])
    yield object()
    body = traces.pop()
    traces[-1].append(Repeat(count, tuple(body)))
