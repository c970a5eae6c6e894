"""LuaJIT's `bit`: operations on 32 bits, whose results are signed."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable
from functools import reduce
from typing import Any

from torchlegacy.lua._arguments import check_number

__all__ = ["arshift", "band", "bnot", "bor", "bswap", "bxor", "lshift", "rol", "ror", "rshift", "tobit", "tohex"]

_MASK = 2**32 - 1
# Adding this rounds a double to a whole number and leaves that in its lowest bits.
_ROUNDER = 2.0**52 + 2.0**51


def _unsigned(value: Any, position: int, function: str) -> int:
    if type(value) is int and -(2**51) < value < 2**51:
        return value & _MASK
    return int.from_bytes(struct.pack("<d", check_number(value, position, function) + _ROUNDER)[:4], "little")


def _signed(bits: int) -> int:
    return ((bits + 2**31) & _MASK) - 2**31


def _fold(operation: Callable[[int, int], int], function: str, values: tuple[Any, ...]) -> int:
    return _signed(reduce(operation, [_unsigned(value, n, function) for n, value in enumerate(values or (None,), 1)]))


def _shift_operands(x: Any, count: Any, function: str) -> tuple[int, int]:
    return _unsigned(x, 1, function), _unsigned(count, 2, function) & 31


def tobit(x: Any = None, *_: Any) -> int:
    return _signed(_unsigned(x, 1, "tobit"))


def bnot(x: Any = None, *_: Any) -> int:
    return _signed(~_unsigned(x, 1, "bnot"))


def band(*values: Any) -> int:
    return _fold(operator.and_, "band", values)


def bor(*values: Any) -> int:
    return _fold(operator.or_, "bor", values)


def bxor(*values: Any) -> int:
    return _fold(operator.xor, "bxor", values)


def lshift(x: Any = None, count: Any = None, *_: Any) -> int:
    bits, places = _shift_operands(x, count, "lshift")
    return _signed(bits << places)


def rshift(x: Any = None, count: Any = None, *_: Any) -> int:
    bits, places = _shift_operands(x, count, "rshift")
    return _signed(bits >> places)


def arshift(x: Any = None, count: Any = None, *_: Any) -> int:
    bits, places = _shift_operands(x, count, "arshift")
    return _signed(bits) >> places


def rol(x: Any = None, count: Any = None, *_: Any) -> int:
    bits, places = _shift_operands(x, count, "rol")
    return _signed(bits << places | bits >> (32 - places))


def ror(x: Any = None, count: Any = None, *_: Any) -> int:
    bits, places = _shift_operands(x, count, "ror")
    return _signed(bits >> places | bits << (32 - places))


def bswap(x: Any = None, *_: Any) -> int:
    return int.from_bytes(_unsigned(x, 1, "bswap").to_bytes(4, "little"), "big", signed=True)


def tohex(x: Any = None, digits: Any = None, *_: Any) -> str:
    """A negative number of digits asks for capitals."""
    bits, count = _unsigned(x, 1, "tohex"), 8 if digits is None else _signed(_unsigned(digits, 2, "tohex"))
    width = min(abs(count), 254)
    return f"{bits:0{width}{'X' if count < 0 else 'x'}}"[-width:] if width else ""
