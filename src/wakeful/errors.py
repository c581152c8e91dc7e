"""Every expected failure, and warnings. A message is one line that names the cause."""

import warnings


class WakefulError(Exception):
    """The base of every error that Wakeful raises on purpose."""


class AudioError(WakefulError):
    """The audio is missing, unreadable or malformed."""


class ModelError(WakefulError):
    """The model cannot be found, downloaded or understood."""


class OptionError(WakefulError, ValueError):
    """An argument has a value, or a combination of values, that cannot be honoured."""


class ContextError(OptionError):
    """A prompt is too long for the model."""


class DeviceError(WakefulError):
    """The device is unknown or cannot do the work."""


class DeviceMemoryError(DeviceError):
    """Less work at a time may still fit."""


class StorageError(WakefulError):
    """A file cannot be written."""


class ServerError(WakefulError):
    """The daemon cannot start, cannot be reached, or has failed."""


class WakefulWarning(UserWarning):
    """The work went on, but not quite as asked."""


def warn(message: str) -> None:
    warnings.warn(message, WakefulWarning, stacklevel=3)
