from wakeful.backends.xdna import old_design as design


def Tile(col=None, row=None):
    return design.Tile(col, row)


def from_name(name, *, n_cols=1):
    assert name in ("npu1", "npu2")
    assert n_cols is None, "that is one column, and not the whole array"
    return name
