"""Files and strings as functions: translated, or read from their migrated Python."""

from __future__ import annotations

import os
import sys
from types import CodeType
from typing import Any, NoReturn

from torchlegacy._base.arity import LUA_MARK
from torchlegacy._base.errors import TorchValueError
from torchlegacy._base.semantics import first
from torchlegacy._base.spelling import encode
from torchlegacy._base.table import Table
from torchlegacy.lua._arguments import bad_argument, check_string
from torchlegacy.lua._calls import call
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._frames import lua_frame
from torchlegacy.lua._globals import G
from torchlegacy.lua._translating import cached, translated


class _Leaving(SystemExit):
    """Where nothing catches it, the script that Python was started with ends quietly."""

    def __init__(self, results: Any) -> None:
        super().__init__(0)
        self.results = results


def leave(results: Any) -> NoReturn:
    """A `return` from the middle of a file."""
    raise _Leaving(results)


class Chunk:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.environment: Any = G

    def __call__(self, *arguments: Any) -> Any:
        namespace = {"__name__": "lua", "__file__": self.code.co_filename, "__chunk__": (self.environment, arguments)}
        try:
            exec(self.code, namespace)
        except _Leaving as leaving:
            return leaving.results
        return namespace.get("EXPORT", ())


def _is_migrated() -> bool:
    return LUA_MARK in vars(sys.modules["__main__"])


def existing(path: str) -> str | None:
    """The file that stands for a Lua file. A migrated program prefers `x.py` to `x.lua`."""
    migrated = os.path.splitext(path)[0] + ".py"
    caller = lua_frame()
    prefers_python = _is_migrated() or (caller is not None and caller.f_code.co_filename.endswith(".py"))
    return next(filter(os.path.isfile, [migrated, path] if prefers_python else [path]), None)


def script_folder() -> str:
    """Where the migrated script lies, which may be elsewhere than the Lua and the data did."""
    return os.path.dirname(sys.modules["__main__"].__file__ or "") if _is_migrated() else ""


def open_chunk(path: str) -> Chunk:
    found = existing(path) or existing(os.path.join(script_folder(), path)) or path
    try:
        with open(found, "rb") as file:
            data = file.read()
    except (OSError, ValueError) as error:
        raise LuaError(f"cannot open {path}: {getattr(error, 'strerror', error)}") from None
    return Chunk(compile(data, found, "exec", dont_inherit=True) if found.endswith(".py") else cached(data, found))


def _in_environment(chunk: Chunk, environment: Any) -> Chunk:
    chunk.environment = environment or G
    return chunk


def loadfile(path: Any = None, mode: Any = None, environment: Any = None, *_: Any) -> Any:
    try:
        return _in_environment(open_chunk(check_string(path, 1, "loadfile")), environment)
    except LuaError as error:
        return None, error.value


def dofile(path: Any = None, *_: Any) -> Any:
    return open_chunk(check_string(path, 1, "dofile"))()


def loadstring(source: Any = None, name: Any = None, mode: Any = None, environment: Any = None, *_: Any) -> Any:
    """The source is a string, or a function that returns it piece by piece."""
    if callable(source):
        source = "".join(iter(lambda read=source: first(call(read)) or "", ""))  # type: ignore[misc]
    text = check_string(source, 1, "loadstring")
    name = name if name is None else check_string(name, 2, "loadstring")
    title = (name or text).partition("\n")[0][:40].replace("\0", "")
    try:
        code = translated(encode(text), title[1:] if name and title[:1] in "=@" else f'[string "{title}"]')
    except (LuaError, TorchValueError) as error:
        return None, str(error)
    return _in_environment(Chunk(code), environment)


def _namespace(target: Any) -> dict[str, Any]:
    if hasattr(target, "__globals__"):
        return target.__globals__  # type: ignore[no-any-return]
    frame = lua_frame(int(target)) if isinstance(target, int | float) else None
    return frame.f_globals if frame else {}


def getfenv(target: Any = 1, *_: Any) -> Any:
    return target.environment if isinstance(target, Chunk) else _namespace(1 if target is None else target).get("G", G)


def setfenv(target: Any = None, environment: Any = None, *_: Any) -> Any:
    """Python's functions share their file's globals, so only a whole chunk can be given others."""
    if not isinstance(environment, Table):
        raise bad_argument(2, "setfenv", "table expected")
    frame = lua_frame(int(target)) if isinstance(target, int | float) else None
    if isinstance(target, Chunk):
        target.environment = environment
    elif frame and frame.f_code.co_name == "<module>":
        frame.f_globals["G"] = environment
    else:
        raise LuaError("setfenv is supported only for a whole file or string, not for a single function")
    return target
