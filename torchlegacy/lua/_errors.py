"""Lua's errors, which may carry any value."""

from __future__ import annotations

import re
from typing import Any, NoReturn

from torchlegacy._base.errors import TorchError
from torchlegacy.lua._frames import raising_places

_NOT_CALLABLE = re.compile(r"'NoneType' object is not callable")
_NOT_INDEXABLE = re.compile(r"'NoneType' object (has no attribute '(?P<field>.*)'|is not subscriptable|does not .*)")


class LuaError(TorchError):
    """What `error(value)` raises. `pcall` hands back `value` itself."""

    def __init__(self, value: Any = None) -> None:
        super().__init__(value)
        self.value = value


def error_value(exception: Exception) -> Any:
    """What `pcall` returns for an exception."""
    if isinstance(exception, LuaError) and exception.location is None:
        return exception.value
    message = "stack overflow" if isinstance(exception, RecursionError) else str(exception)
    if _NOT_CALLABLE.fullmatch(message):
        message = "attempt to call a nil value"
    elif found := _NOT_INDEXABLE.fullmatch(message):
        message = "attempt to index a nil value" + (f" (with '{found['field']}')" if found["field"] else "")
    return "".join(f"{frame.f_code.co_filename}:{line}: " for frame, line in raising_places(exception)[:1]) + message


def unsupported(message: str) -> NoReturn:
    """Stands for what could not be translated."""
    raise LuaError(message)
