"""Opens the files to compare. Their content says what they are, and nothing is ever unpickled."""

from __future__ import annotations

import os
import zipfile
from typing import Any

import numpy as np

from torchlegacy import t7
from torchlegacy.t7.files import checked_path, open_path


def loaded(source: Any) -> Any:
    """What the file holds, if the source is a path; or else the source itself."""
    if not isinstance(source, str | os.PathLike):
        return source
    path = checked_path(source)
    if not os.path.isfile(path):  # A pipe can be read only once.
        return t7.load(path)
    with open_path(path, "r") as stream:
        head = stream.read(6)
    try:
        if head == b"\x93NUMPY":
            return np.load(path, mmap_mode="r", allow_pickle=False)
        if head.startswith(b"PK") and _holds_only_arrays(path):
            with np.load(path, allow_pickle=False) as archive:
                return dict(archive)
    except Exception as error:  # NumPy, zipfile and zlib each have their own ways to refuse a damaged file.
        raise t7.FormatError(f"cannot load {path!r} as NumPy data: {error}") from error
    return t7.load(path)


def _holds_only_arrays(path: str) -> bool:
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())
