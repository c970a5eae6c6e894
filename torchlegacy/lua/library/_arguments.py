"""Checks and coercions of arguments, with Lua's messages, and Lua's conventions for results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias

from torchlegacy._base.semantics import first
from torchlegacy._base.spelling import decode, encode, format_number, parse_number
from torchlegacy._base.table import Table, as_table, is_table
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._values import call, lua_type

Failure: TypeAlias = tuple[None, str, int]

_INT_MIN = -(2**31)


def bad_argument(position: int, function: str, reason: str) -> LuaError:
    return LuaError(f"bad argument #{position} to '{function}' ({reason})")


def wrong_type(value: object, position: int, function: str, expected: str) -> LuaError:
    return bad_argument(position, function, f"{expected} expected, got {lua_type(value)}")


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def check_string(value: Any, position: int, function: str) -> str:
    if isinstance(value, str):
        return value
    if is_number(value):
        return format_number(value)
    raise wrong_type(value, position, function, "string")


def check_number(value: Any, position: int, function: str) -> float:
    if type(value) is float or type(value) is int:
        return value
    number = parse_number(value) if isinstance(value, str) else float(value) if is_number(value) else None
    if number is None:
        raise wrong_type(value, position, function, "number")
    return number


def check_integer(value: Any, position: int, function: str, default: int | None = None) -> int:
    """A 32-bit integer as the processor converts it: cut towards zero, and the least one if it does not fit."""
    if type(value) is int:
        return value if _INT_MIN < value < -_INT_MIN else _INT_MIN
    if value is None and default is not None:
        return default
    number = check_number(value, position, function)
    return int(number) if _INT_MIN < number < -_INT_MIN else _INT_MIN


def check_table(value: Any, position: int, function: str) -> Any:
    """A Table, or an object that is a table in Lua, as a module is."""
    if isinstance(value, Table):
        return value
    if is_table(value):
        return as_table(value)
    if lua_type(value) != "table":
        raise wrong_type(value, position, function, "table")
    return value


def check_function(value: Any, position: int, function: str) -> Callable[..., Any]:
    if not callable(value) or isinstance(value, Table):
        raise wrong_type(value, position, function, "function")
    checked: Callable[..., Any] = value
    return checked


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


def bytewise(text: str) -> str:
    """The string with one character for each of its bytes."""
    return text if text.isascii() else _spread(text)


# A loop over the positions of one long string must not convert it each time.
@lru_cache(maxsize=8)
def _spread(text: str) -> str:
    return encode(text).decode("latin-1")


def from_bytewise(text: str) -> str:
    return text if text.isascii() else decode(text.encode("latin-1"))


def rejoined(text: str) -> str:
    """Joined pieces in their usual spelling: stray bytes that meet may make up a character."""
    return text if text.isascii() else decode(encode(text))


class LuaIterator:
    """An iterator for both languages: Python loops over it, and Lua calls it until it gives nil."""

    __slots__ = ("_values",)

    def __init__(self, values: Iterable[Any]) -> None:
        self._values = iter(values)

    def __call__(self, *_: object) -> Any:
        return next(self._values, None)

    def __iter__(self) -> Iterator[Any]:
        return self._values
