"""A property that is worked out once, for objects that several threads make at the same time."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """Before Python 3.12, `cached_property` holds one lock for all of a class's instances."""

    def __init__(self, find: Callable[[Any], T]) -> None:
        self._find = find

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = vars(instance)[self._find.__name__] = self._find(instance)
        return value
