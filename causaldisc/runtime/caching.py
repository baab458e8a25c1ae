"""A cached property that lets threads work on different objects at once."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class cached(Generic[T]):
    """As `functools.cached_property`, which in Python 3.11 holds one lock for all objects of a class."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:  # as when `help` looks at the class
            return cast(T, self)
        value: T = instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))
        return value
