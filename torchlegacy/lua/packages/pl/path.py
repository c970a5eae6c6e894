"""Penlight's `path`."""

from __future__ import annotations

import os
from typing import Any

from torchlegacy.lua._arguments import check_string
from torchlegacy.lua.library.os import tmpname
from torchlegacy.lua.packages import lfs
from torchlegacy.lua.packages.lfs import chdir, currentdir, dir, mkdir, rmdir

__all__ = [
    "abspath", "attrib", "basename", "chdir", "common_prefix", "currentdir", "dir", "dirname", "dirsep", "exists",
    "expanduser", "extension", "getatime", "getctime", "getmtime", "getsize", "is_windows", "isabs", "isdir", "isfile",
    "islink", "join", "link_attrib", "mkdir", "normcase", "normpath", "relpath", "rmdir", "sep", "splitext",
    "splitpath", "tmpname",
]  # fmt: skip

# Loading this module loads LuaFileSystem, whose global scripts use without asking for it.
GLOBALS = lfs.GLOBALS

sep, dirsep, is_windows = "/", ":", False
attrib, link_attrib = lfs.attributes, lfs.symlinkattributes


def _on_path(function: Any) -> Any:
    return lambda path=None, *_: function(check_string(path, 1, function.__name__))


def _attribute(name: str) -> Any:
    return lambda path=None, *_: lfs.attributes(path, name)


isdir, isfile, islink, isabs = map(_on_path, (os.path.isdir, os.path.isfile, os.path.islink, os.path.isabs))
normcase, normpath, expanduser = map(_on_path, (os.path.normcase, os.path.normpath, os.path.expanduser))
getsize, getatime, getmtime, getctime = map(_attribute, ("size", "access", "modification", "change"))


def exists(path: Any = None, *_: Any) -> Any:
    """The path itself, or false."""
    return os.path.exists(check_string(path, 1, "exists")) and path


def splitpath(path: Any = None, *_: Any) -> tuple[str, str]:
    return check_string(path, 1, "splitpath").rpartition("/")[::2]


def splitext(path: Any = None, *_: Any) -> tuple[str, str]:
    stem, dot, ending = check_string(path, 1, "splitext").rpartition(".")
    return (stem, dot + ending) if dot and "/" not in ending else (path, "")


def dirname(path: Any = None, *_: Any) -> str:
    return splitpath(path)[0]


def basename(path: Any = None, *_: Any) -> str:
    return splitpath(path)[1]


def extension(path: Any = None, *_: Any) -> str:
    return splitext(path)[1]


def join(first: Any = None, *others: Any) -> str:
    parts = [check_string(part, position, "join") for position, part in enumerate(others, 2)]
    return os.path.join(check_string(first, 1, "join"), *parts)


def abspath(path: Any = None, folder: Any = None, *_: Any) -> str:
    return os.path.normpath(join(os.getcwd() if folder is None else folder, check_string(path, 1, "abspath")))


def relpath(path: Any = None, start: Any = None, *_: Any) -> str:
    relative = os.path.relpath(abspath(path, start), start or os.curdir)
    return "" if relative == os.curdir else relative


def common_prefix(a: Any = None, b: Any = None, *_: Any) -> str:
    """The folders that two paths start with."""
    shorter, longer = sorted((check_string(a, 1, "common_prefix"), check_string(b, 2, "common_prefix")), key=len)
    if longer.startswith(shorter + "/"):
        return shorter
    shared = shorter[: next((n for n, letter in enumerate(shorter) if letter != longer[n]), len(shorter))]
    return shared if shared.endswith("/") and shared != shorter else dirname(shared)
