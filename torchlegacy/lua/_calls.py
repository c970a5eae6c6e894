"""Calls as Lua makes them, and its conventions for results: several values, failures and iterators."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from torchlegacy._base.arity import fitted
from torchlegacy._base.semantics import first
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._values import lua_type

Failure: TypeAlias = tuple[None, str, int]


def spread(results: Any) -> tuple[Any, ...]:
    """All of a call's results."""
    return results if isinstance(results, tuple) else (results,)


def take(count: int, results: Any) -> tuple[Any, ...]:
    """Exactly so many of a call's results, filled up with nil."""
    values = spread(results)
    return values[:count] + (None,) * (count - len(values))


def call(function: Any, *arguments: Any) -> tuple[Any, ...]:
    """Calls as Lua does: missing arguments are nil and extra ones are dropped. Returns all results."""
    if not callable(function):
        raise LuaError(f"attempt to call a {lua_type(function)} value")
    return spread(function(*fitted(function, arguments)))


def first_result(function: Any, *arguments: Any) -> Any:
    return first(call(function, *arguments))


def results(values: tuple[Any, ...] | list[Any]) -> Any:
    """Values as a function returns them: one is bare, and any other number is a tuple."""
    return values[0] if len(values) == 1 else tuple(values)


def failure(error: OSError | ValueError, name: str | None = None) -> Failure:
    """`nil, message, code`, which is how the library tells of what the system refused."""
    reason, code = (error.strerror, error.errno) if isinstance(error, OSError) else (None, None)
    reason = reason or str(error)
    return None, reason if name is None else f"{name}: {reason}", code or 0


class LuaIterator:
    """An iterator for both languages: Python loops over it, and Lua calls it until it gives nil."""

    __slots__ = ("_values",)

    def __init__(self, values: Iterable[Any]) -> None:
        self._values = iter(values)

    def __call__(self, *_: object) -> Any:
        return next(self._values, None)

    def __iter__(self) -> Iterator[Any]:
        return self._values
