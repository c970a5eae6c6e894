"""A value as a Torch7 without CUDA can load it."""

from __future__ import annotations

from typing import Any


def for_cpu(value: Any) -> Any:
    return value
