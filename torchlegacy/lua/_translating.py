"""Lua source as Python code, and the cache that spares a script its translation in later runs."""

from __future__ import annotations

import marshal
import os
import sys
from contextlib import suppress
from functools import cache
from types import CodeType

from torchlegacy.lua._errors import LuaError


def translated(data: bytes, name: str) -> CodeType:
    from torchlegacy import migrate

    try:
        return migrate.compile_lua(data, name)
    except migrate.LuaSyntaxError as error:
        raise LuaError(str(error.in_file(name))) from None


@cache
def _translator_version() -> bytes:
    with os.scandir(os.path.join(os.path.dirname(os.path.dirname(__file__)), "migrate")) as files:
        times = sorted((file.name, file.stat().st_mtime_ns) for file in files if file.is_file())
    return repr((sys.version, times)).encode()


def cached(data: bytes, name: str) -> CodeType:
    """One entry is kept for each file. A cache that cannot be read or written is no error."""
    from hashlib import sha256

    folder = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "torchlegacy")
    entry = os.path.join(folder, sha256(os.fsencode(os.path.abspath(name))).hexdigest())
    source = _translator_version() + os.fsencode(name) + b"\0" + data
    with suppress(OSError), open(entry, "rb") as file:
        digest, stored = file.read(32), file.read()
        if digest == sha256(source + stored).digest():
            return marshal.loads(stored)  # type: ignore[no-any-return]
    code = translated(data, name)
    stored = marshal.dumps(code)
    with suppress(OSError):
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(entry, "wb") as file:
            file.write(sha256(source + stored).digest() + stored)
    return code
