"""LuaJIT itself, as the judge of the library's functions."""

from functools import cache

import lupa.luajit21 as lupa

from torchlegacy import Table
from torchlegacy._base.spelling import decode, encode, format_number
from torchlegacy._base.table import pairs
from torchlegacy.lua._calls import call
from torchlegacy.lua._errors import LuaError

FAILED = "failed"


@cache
def runtime():
    lua = lupa.LuaRuntime(encoding=None)
    lua.execute("jit.off()")
    return lua


def to_lua(value):
    if isinstance(value, Table):
        return runtime().table_from({to_lua(key): to_lua(item) for key, item in pairs(value)})
    return encode(value) if isinstance(value, str) else value


def plain(value):
    """A value of either side in a form that compares by content, with NaN equal to itself."""
    if isinstance(value, Table) or lupa.lua_type(value) == "table":
        return {plain(key): plain(item) for key, item in (pairs(value) if isinstance(value, Table) else value.items())}
    if isinstance(value, float) and value != value:
        return format_number(value)
    return decode(value) if isinstance(value, bytes) else value


def _trimmed(values):
    values = [plain(value) for value in values]
    while values and values[-1] is None:
        values.pop()
    return values


def theirs(expression, *arguments):
    """The results of calling the Lua function that the expression gives, or FAILED."""
    answer = runtime().globals().pcall(runtime().eval(expression), *map(to_lua, arguments))
    succeeded, *values = answer if isinstance(answer, tuple) else (answer,)
    return _trimmed(values) if succeeded else FAILED


def ours(function, *arguments):
    try:
        return _trimmed(call(function, *arguments))
    except LuaError:
        return FAILED
