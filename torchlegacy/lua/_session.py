"""What `th` set up before a script started: the globals, the arguments and the streams."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from torchlegacy import torch
from torchlegacy._base.arity import LUA_MARK
from torchlegacy._base.table import Table, raw_get, raw_set, set_metatable
from torchlegacy.lua import _base_functions as base
from torchlegacy.lua import _chunks, _loops, _require
from torchlegacy.lua._errors import error_value
from torchlegacy.lua._frames import raising_places, traceback_text
from torchlegacy.lua._globals import G
from torchlegacy.lua._objects import as_package, let_fields_be_nil
from torchlegacy.lua._values import STRING_METATABLE, tonumber, tostring
from torchlegacy.lua.library import bit, coroutine, debug, math, os, string, table
from torchlegacy.lua.library import io as lua_io

#: About as deep as LuaJIT's stack goes, and well within the C stack.
_RECURSION_LIMIT = 12_000
LIBRARIES = {"bit": bit, "coroutine": coroutine, "debug": debug, "io": lua_io, "math": math, "os": os}
LIBRARIES |= {"string": string, "table": table, "torch": torch}
#: The globals that `th` had ready, by the package that has them. They load on first use.
_ON_DEMAND = {
    **{name: name for name in ("paths", "sys", "xlua", "lfs", "dok")},
    **dict.fromkeys(["path", "dir", "file", "stringx", "tablex", "utils", "lapp", "pretty", "List"], "trepl"),
    **dict.fromkeys(["class", "text", "import"], "trepl"),
    **dict.fromkeys(["xprint", "xerror", "xrequire", "print_old", "print_new", "setprintlevel"], "trepl"),
}
#: Migrated files import these in place of requiring them.
_IMPORTED = ("nn", "optim", "image", "nngraph")


def _adopt(name: str) -> None:
    if _require.loaded[name] is None:
        _require.loaded[name] = as_package(sys.modules[f"torchlegacy.{name}"])
    raw_set(G, name, _require.loaded[name])


def _on_demand(globals_: Table, name: Any) -> Any:
    if name in _ON_DEMAND:
        raw_set(G, name, as_package(vars(_require.our_module(_ON_DEMAND[name]))["GLOBALS"][name]))
    elif name in _IMPORTED and f"torchlegacy.{name}" in sys.modules:
        _adopt(name)
    return raw_get(G, name)


def _prepare() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    _create_globals()


@cache
def _create_globals() -> None:
    let_fields_be_nil()
    for name, library in {**LIBRARIES, "package": _require.package, "_G": G}.items():
        G[name] = _require.loaded[name] = as_package(library)
    STRING_METATABLE["__index"] = string
    STRING_METATABLE["__mod"] = lambda *operands: _require.require("pl.text").formatted(*operands)
    functions = {
        "assert": base.assert_,
        "ipairs": _loops.ipairs_state,
        "load": _chunks.loadstring,
        "next": _loops.next_entry,
        "pairs": _loops.pairs_state,
        "print": base.print_values,
        "type": base.type_name,
    }
    for function in (
        *(base.collectgarbage, base.error, base.getmetatable, base.pcall, base.rawequal, base.rawget, base.rawlen),
        *(base.rawset, base.select, base.setmetatable, base.xpcall, tonumber, tostring, table.unpack),
        *(_chunks.dofile, _chunks.getfenv, _chunks.loadfile, _chunks.loadstring, _chunks.setfenv),
        *(_require.include, _require.module, _require.require),
    ):
        functions[function.__name__] = function
    for name, value in {**functions, "_VERSION": "Lua 5.1", "arg": Table()}.items():
        G[name] = value
    set_metatable(G, Table(__index=_on_demand))


def _start(script: str, arguments: Sequence[str]) -> None:
    G.arg = Table(*arguments)
    G.arg[0] = script
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")


def setup(namespace: dict[str, Any]) -> tuple[Any, ...]:
    """Starts a translated file, and returns its `...`. From here on, a field that an object lacks is nil to it."""
    _prepare()
    namespace[LUA_MARK] = True
    for value in list(namespace.values()):
        as_package(value)
    for name in _IMPORTED:
        if name in namespace and _require.loaded[name] is None:
            _adopt(name)
    if namespace["__name__"] == "__main__":
        _start(sys.argv[0], sys.argv[1:])
        return tuple(sys.argv[1:])
    namespace["G"], arguments = namespace.pop("__chunk__", (G, ()))
    return arguments  # type: ignore[no-any-return]


def run(script: str, arguments: Sequence[str] = ()) -> int:
    """Runs a Lua file as `th` would, and returns the exit status. An error is shown with its lines of Lua."""
    _prepare()
    chunk = _chunks.open_chunk(script)
    _start(script, arguments)
    try:
        chunk(*arguments)
    except BrokenPipeError:
        raise
    except Exception as exception:
        sys.stdout.flush()
        print(tostring(error_value(exception)), file=sys.stderr)
        print(traceback_text(raising_places(exception)), file=sys.stderr)
        return 1
    return 0
