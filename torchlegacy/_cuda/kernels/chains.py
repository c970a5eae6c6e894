"""On the GPU, element-wise functions that follow one another are launched one by one."""

from __future__ import annotations

from typing import Any


def run(links: list[Any]) -> bool:
    return False
