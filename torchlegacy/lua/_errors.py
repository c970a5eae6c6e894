"""Lua's errors, which may carry any value."""

from __future__ import annotations

from typing import Any

from torchlegacy._base.errors import TorchError


class LuaError(TorchError):
    """What `error(value)` raises. `pcall` hands back `value` itself."""

    def __init__(self, value: Any = None) -> None:
        super().__init__(value)
        self.value = value
