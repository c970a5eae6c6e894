"""The frames of translated code on the stack."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FrameType

from torchlegacy._base.arity import LUA_MARK


def lua_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if LUA_MARK in frame.f_globals:
            yield frame
        frame = frame.f_back


def lua_frame(level: int = 1) -> FrameType | None:
    """Level 1 is the function that called into the library."""
    return next(islice(lua_frames(), level - 1, None), None) if level > 0 else None


def raising_places(exception: BaseException) -> list[tuple[FrameType, int]]:
    """The frames of translated code that an exception has passed, innermost first."""
    places, link = [], exception.__traceback__
    while link:
        if LUA_MARK in link.tb_frame.f_globals:
            places.append((link.tb_frame, link.tb_lineno))
        link = link.tb_next
    return places[::-1]


def traceback_text(places: Iterable[tuple[FrameType, int]]) -> str:
    """From the innermost frame outwards, with the middle of a long one left out."""
    lines = []
    for frame, line in places:
        name = frame.f_code.co_name
        where = "main chunk" if name == "<module>" else f"function '{name}'"
        lines.append(f"\n\t{frame.f_code.co_filename}:{line}: in {where}")
    return "stack traceback:" + "".join(lines if len(lines) < 24 else [*lines[:12], "\n\t...", *lines[-10:]])
