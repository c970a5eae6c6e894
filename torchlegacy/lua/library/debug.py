"""The parts of Lua's `debug` that scripts use: where they are, and how they got there."""

from __future__ import annotations

import sys
from itertools import islice
from typing import Any

from torchlegacy._base import registry
from torchlegacy._base.table import Table, raw_set, set_metatable
from torchlegacy.lua._arguments import check_integer, check_table
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._frames import lua_frame, lua_frames, raising_places, traceback_text
from torchlegacy.lua._values import get_metatable

__all__ = ["getinfo", "getmetatable", "getregistry", "setmetatable", "traceback"]


def traceback(message: Any = None, level: Any = None, *_: Any) -> Any:
    """In a handler of `xpcall`, it starts where the error was raised."""
    if message is not None and not isinstance(message, str):
        return message
    exception = sys.exception()
    frames = islice(lua_frames(), max(check_integer(level, 2, "traceback", 1) - 1, 0), None)
    places = [*(raising_places(exception) if exception else []), *((frame, frame.f_lineno) for frame in frames)]
    return ("" if message is None else message + "\n") + traceback_text(places)


def getinfo(target: Any = None, *_: Any) -> Table | None:
    frame = None if callable(target) else lua_frame(check_integer(target, 1, "getinfo"))
    code = frame.f_code if frame else getattr(target, "__code__", None)
    if code is None:
        is_native = callable(target) or target == 0
        return Table(source="=[C]", short_src="[C]", what="C", currentline=-1, linedefined=-1) if is_native else None
    is_main = code.co_name == "<module>"
    return Table(
        source="@" + code.co_filename,
        short_src=code.co_filename,
        what="main" if is_main else "Lua",
        name=None if is_main else code.co_name,
        currentline=frame.f_lineno if frame else -1,
        linedefined=0 if is_main else code.co_firstlineno,
        nparams=code.co_argcount,
        func=None if frame else target,
    )


def getmetatable(value: Any = None, *_: Any) -> Any:
    return get_metatable(value)


def setmetatable(table: Any = None, metatable: Any = None, *_: Any) -> Any:
    set_metatable(check_table(table, 1, "setmetatable"), metatable)
    return table


def _registered(table: Table, key: Any) -> Any:
    return registry.find_class(key) if isinstance(key, str) else None


def _register(table: Table, key: Any, value: Any) -> None:
    if key is None:
        raise LuaError("table index is nil")
    raw_set(table, key, value)


_REGISTRY = Table()
set_metatable(_REGISTRY, Table(__index=_registered, __newindex=_register))


def getregistry(*_: Any) -> Table:
    """Has Torch's classes by name. Scripts remove one to define it again, which here needs no removing."""
    return _REGISTRY
