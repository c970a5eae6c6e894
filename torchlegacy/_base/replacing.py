"""Writing a file so that an error, a full disk or a kill leaves the earlier one whole."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def replacing(path: str, *, follows_link: bool = True) -> Iterator[Any]:
    """A stream whose content takes the place of the file once it is complete."""
    is_link_itself = not follows_link and os.path.islink(path)
    try:
        old = None if is_link_itself else os.stat(path)
    except FileNotFoundError:
        old = None
    if (old and not stat.S_ISREG(old.st_mode)) or path.endswith(os.sep):
        with open(path, "wb") as stream:  # A device or a pipe must stay what it is.
            yield stream
        return
    if old and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    target = path if is_link_itself else os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.part")
    try:
        with open(draft, "xb") as stream:
            if old:
                os.chmod(draft, stat.S_IMODE(old.st_mode))
            yield stream
            if old:  # The old content must not go before the new has reached the disk.
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(draft, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
