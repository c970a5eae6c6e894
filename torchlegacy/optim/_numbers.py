"""Lua's arithmetic, which gives NaN or an infinity where Python raises. Searches count on that."""

from __future__ import annotations

import math


def divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def root(a: float) -> float:
    return math.sqrt(a) if a >= 0 else math.nan


def raised(a: float, b: float) -> float:
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError):
        return math.nan if a < 0 else math.inf


def least(a: float, b: float) -> float:
    """The second, if either is NaN."""
    return a if a < b else b


def most(a: float, b: float) -> float:
    """The second, if either is NaN."""
    return a if a > b else b
