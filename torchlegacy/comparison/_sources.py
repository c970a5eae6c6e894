"""Opens the files to compare. Their content says what they are, and nothing is ever unpickled."""

from __future__ import annotations

import io
import os
import re
import zipfile
from typing import Any

import numpy as np

from torchlegacy import t7
from torchlegacy._base.files import checked_path, open_path
from torchlegacy.comparison._logs import Log, is_utf16

_HEAD_SIZE = 512
_BINARY = re.compile(rb"[\0-\x06]|\A(?:\x1f\x8b|BZh\d|\x93NUMPY)")
# How a table or an object starts in Torch7's ASCII format.
_ASCII_T7 = re.compile(rb"[34]\r?\n1\r?\n")


def loaded(source: Any) -> Any:
    """What the file holds, if the source is a path; or else the source itself."""
    if not isinstance(source, str | os.PathLike):
        return source
    path = checked_path(source)
    with open_path(path, "r") as stream:
        head = stream.read(_HEAD_SIZE)
        if _is_log(path, head):
            return Log.decoded(head + stream.read())
        if not os.path.isfile(path):  # A pipe can be read only once.
            return t7.load(io.BytesIO(head + stream.read()))
    try:
        if head.startswith(b"\x93NUMPY"):
            return np.load(path, mmap_mode="r", allow_pickle=False)
        if head.startswith(b"PK") and _holds_only_arrays(path):
            with np.load(path, allow_pickle=False) as archive:
                return dict(archive)
    except Exception as error:  # NumPy, zipfile and zlib each have their own ways to refuse a damaged file.
        raise t7.FormatError(f"cannot load {path!r} as NumPy data: {error}") from error
    return t7.load(path)


def _is_log(path: str, head: bytes) -> bool:
    """Text under the name of a data file is a failed download, which `load` explains."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".log", ".txt"):
        return b"\0" not in head[:8] or is_utf16(head)
    if suffix in (".t7", ".net", ".npy", ".npz"):
        return False
    return is_utf16(head) or not (_BINARY.search(head) or _ASCII_T7.match(head))


def _holds_only_arrays(path: str) -> bool:
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())
