"""Lua's global functions."""

from __future__ import annotations

import gc
import sys
from typing import Any, NoReturn

from torchlegacy._base.metamethods import set_class_field
from torchlegacy._base.objects import TorchObject
from torchlegacy._base.semantics import first, is_true
from torchlegacy._base.spelling import python_name
from torchlegacy._base.table import Table, metamethod, metatable_of, raw_length, raw_set, set_metatable
from torchlegacy.lua._arguments import bad_argument, check_integer, wrong_type
from torchlegacy.lua._calls import call, results
from torchlegacy.lua._errors import LuaError, error_value
from torchlegacy.lua._frames import lua_frame
from torchlegacy.lua._loops import raw_field
from torchlegacy.lua._operators import eq, length
from torchlegacy.lua._values import entries, get_metatable, lua_type, tostring
from torchlegacy.lua.library import io


def print_values(*values: Any) -> None:
    """Shows tables in full, as `th` does."""
    if any(lua_type(value) == "table" for value in values):
        from torchlegacy.lua.packages import trepl

        trepl.print(*values)
    else:
        io.stdout.write("\t".join(map(tostring, values)) + "\n")


def type_name(*values: Any) -> str:
    if not values:
        raise bad_argument(1, "type", "value expected")
    return lua_type(values[0])


def error(value: Any = None, level: Any = 1, *_: Any) -> NoReturn:
    if isinstance(value, str) and (frame := lua_frame(check_integer(level, 2, "error", 1))):
        value = f"{frame.f_code.co_filename}:{frame.f_lineno}: {value}"
    raise LuaError(value)


def assert_(value: Any = None, *others: Any) -> Any:
    if value is None or value is False:
        raise LuaError("assertion failed!" if not others or others[0] is None else others[0])
    return (value, *others) if others else value


def pcall(function: Any = None, *arguments: Any) -> Any:
    try:
        return results((True, *call(function, *arguments)))
    except Exception as exception:
        return False, error_value(exception)


def xpcall(function: Any = None, handler: Any = None, *arguments: Any) -> Any:
    try:
        return results((True, *call(function, *arguments)))
    except Exception as exception:
        return False, first(call(handler, error_value(exception)))


def select(position: Any = None, *values: Any) -> Any:
    if isinstance(position, str) and position.startswith("#"):
        return len(values)
    start = check_integer(position, 1, "select")
    if start == 0 or start < -len(values):
        raise bad_argument(1, "select", "index out of range")
    return results(values[start - 1 if start > 0 else start :])


def rawget(table: Any = None, key: Any = None, *_: Any) -> Any:
    return raw_field(table, key)


def rawset(table: Any = None, key: Any = None, value: Any = None, *_: Any) -> Any:
    if isinstance(table, Table):
        raw_set(table, key, value)
    elif isinstance(table, TorchObject):
        TorchObject.__setstate__(table, {key: value})
    elif isinstance(table, type):
        set_class_field(table, python_name(key), value)
    elif lua_type(table) == "table":
        setattr(table, python_name(key), value)
    else:
        raise wrong_type(table, 1, "rawset", "table")
    return table


def rawequal(a: Any = None, b: Any = None, *_: Any) -> bool:
    return eq(a, b) if isinstance(a, int | float | str) else a is b


def rawlen(value: Any = None, *_: Any) -> Any:
    return raw_length(value) if isinstance(value, Table) else length(value)


def getmetatable(value: Any = None, *_: Any) -> Any:
    guard = metamethod(value, "__metatable")
    return get_metatable(value) if guard is None else guard


def setmetatable(table: Any = None, metatable: Any = None, *_: Any) -> Any:
    if isinstance(table, TorchObject) and isinstance(metatable, type):
        table.__class__ = metatable
    elif not isinstance(table, Table):
        if lua_type(table) == "table":
            raise LuaError("setmetatable: an object, a class or a package cannot take a plain table as its metatable")
        raise wrong_type(table, 1, "setmetatable", "table")
    elif metatable is not None and not isinstance(metatable, Table | type):
        raise wrong_type(metatable, 2, "setmetatable", "nil or table")
    elif metatable_of(table) is not None and is_true(metamethod(table, "__metatable")):
        raise LuaError("cannot change a protected metatable")
    else:
        set_metatable(table, metatable)
    return table


def adopt_metatable(table: Any, metatable: Any = None, *_: Any) -> Any:
    """`setmetatable` with another value's metatable. If that is a class, the result is an object with the fields."""
    if isinstance(table, Table) and isinstance(metatable, type) and issubclass(metatable, TorchObject):
        instance = metatable.__new__(metatable)
        TorchObject.__setstate__(instance, dict(entries(table)))
        return instance
    return setmetatable(table, metatable)


def collectgarbage(option: Any = None, *_: Any) -> Any:
    """Python frees memory as soon as nothing refers to it, so only the young cycles are left to collect."""
    if option == "count":
        return sys.getallocatedblocks() / 16  # in kilobytes, at about 64 bytes a block
    if option in (None, "collect"):
        gc.collect(1)
    return True if option in ("step", "isrunning") else 0
