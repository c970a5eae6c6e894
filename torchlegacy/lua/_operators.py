"""Lua's operators, for operands on which Python's own might mean something else."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import add as plus
from operator import mod as modulo
from operator import mul as times
from operator import sub as minus
from operator import truediv
from typing import Any

from torchlegacy._base.semantics import divide, first, power
from torchlegacy._base.spelling import encode, format_number
from torchlegacy._base.table import Table, metamethod
from torchlegacy._kernels.classes import Tensor
from torchlegacy.lua._bytes import rejoined
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._values import STRING_METATABLE, lua_type, tonumber
from torchlegacy.lua.library._format import format as format_in_lua

_NUMBERS = frozenset([int, float])
_EXACT = 2**53
_NO_OPERANDS = frozenset([type(None), bool, str])


def or_(value: Any, default: Any) -> Any:
    return default if value is None or value is False else value


def and_(value: Any, other: Any) -> Any:
    return value if value is None or value is False else other


def eq(a: object, b: object) -> bool:
    """`==`, for which true is not 1."""
    return a is b if type(a) is bool or type(b) is bool else a == b


def _general(on_numbers: Callable[[Any, Any], Any], on_objects: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    x, y = tonumber(a), tonumber(b)
    if x is not None and y is not None:
        return on_numbers(*(value if type(value) is int else float(value) for value in (x, y)))
    if type(a) is str and (handler := STRING_METATABLE[f"__{on_numbers.__name__}"]):
        return first(handler(a, b))
    if isinstance(a, Table) or isinstance(b, Table):
        # Python would let a string take `"x" % t` and `"x" * t` for itself.
        for operand in (a, b):
            if handler := metamethod(operand, f"__{on_numbers.__name__}"):
                return first(handler(a, b))
    elif type(a if x is None else x) not in _NO_OPERANDS and type(b if y is None else y) not in _NO_OPERANDS:
        return on_objects(a if x is None else x, b if y is None else y)
    raise LuaError(f"attempt to perform arithmetic on a {lua_type(a if x is None else b)} value")


def add(a: Any, b: Any) -> Any:
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        return result if -_EXACT < (result := a + b) < _EXACT else float(result)
    return _general(add, plus, a, b)


def sub(a: Any, b: Any) -> Any:
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        return result if -_EXACT < (result := a - b) < _EXACT else float(result)
    return _general(sub, minus, a, b)


def mul(a: Any, b: Any) -> Any:
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        result = a * b
        if not result and (a < 0 or b < 0):
            return float(a) * b  # only a float has a negative zero
        return result if -_EXACT < result < _EXACT else float(result)
    return _general(mul, times, a, b)


def div(a: Any, b: Any) -> Any:
    """Division by zero gives an infinity or NaN."""
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        return a / b if b else divide(a, b)
    return _general(div, truediv, a, b)


def mod(a: Any, b: Any) -> Any:
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        if type(a) is int and type(b) is int and b:
            return a % b
        quotient = div(a, b)
        return a - (math.copysign(quotient // 1, quotient) if math.isfinite(quotient) else quotient) * b
    return _general(mod, modulo, a, b)


def pow(a: Any, b: Any) -> Any:
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        return power(a, b)
    return _general(pow, lambda x, y: x**y, a, b)


def neg(value: Any) -> Any:
    number = tonumber(value)
    if number is not None:
        return -(number or float(number))
    if type(value) in _NO_OPERANDS:
        raise LuaError(f"attempt to perform arithmetic on a {lua_type(value)} value")
    return -value


def length(value: Any) -> Any:
    """`#`: the bytes of a string, the items of a table, and the sizes of a tensor."""
    if type(value) is str:
        return len(value if value.isascii() else encode(value))
    if isinstance(value, Tensor):
        return value.size()  # type: ignore[attr-defined]
    if hasattr(type(value), "__len__"):
        return len(value)
    if lua_type(value) != "table":
        raise LuaError(f"attempt to get length of a {lua_type(value)} value")
    count = 0
    while count + 1 in vars(value) and vars(value)[count + 1] is not None:
        count += 1
    return count


def text(value: object) -> str:
    """An operand of `..`, which must be a string or a number."""
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return format_number(value)
    raise LuaError(f"attempt to concatenate a {lua_type(value)} value")


def concat(*parts: Any) -> Any:
    """`a .. b .. c`, with metamethods. Bytes that make a letter together become that letter."""
    if all(type(part) is str or type(part) in _NUMBERS for part in parts):
        return rejoined("".join(map(text, parts)))
    *others, right = parts
    for left in reversed(others):
        if handler := _concatenation_handler(left) or _concatenation_handler(right):
            right = first(handler(left, right))
        else:
            right = concat(text(left), text(right))
    return right


def _concatenation_handler(value: object) -> Any:
    cls = type(value)
    return metamethod(value, "__concat") or getattr(cls, "__concat__", None) or getattr(cls, "__concat", None)


class Number:
    """In an f-string, formats as `string.format` does: a tie rounds away from zero, and `d` takes any number."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __format__(self, spec: str) -> str:
        return format_in_lua("%" + spec.replace("<", "-"), self.value)
