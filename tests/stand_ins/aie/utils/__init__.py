"""After python/utils/__init__.py."""

_current = [None]


def set_current_device(device):
    _current[0] = device


def get_current_device():
    return _current[0]
