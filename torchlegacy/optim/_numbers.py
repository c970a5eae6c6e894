"""Lua's `math.sqrt`, `min` and `max`, which pass NaN on in ways that the searches count on."""

from __future__ import annotations

import math


def root(a: float) -> float:
    return math.sqrt(a) if a >= 0 else math.nan


def least(a: float, b: float) -> float:
    """The second, if either is NaN."""
    return a if a < b else b


def most(a: float, b: float) -> float:
    """The second, if either is NaN."""
    return a if a > b else b
