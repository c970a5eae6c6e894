"""A function for each colour, as in `colorize.red("text")`."""

from __future__ import annotations

from functools import partial
from typing import Any

from torchlegacy._base.table import as_table
from torchlegacy.lua._arguments import check_string
from torchlegacy.lua.packages._colors import STYLES
from torchlegacy.lua.packages.trepl import colors


def paint(color: str, text: Any = None, *_: Any) -> str:
    return f"{colors.EXPORT[color]}{check_string(text, 1, color)}{colors.EXPORT.none}"


EXPORT = as_table({color: partial(paint, color) for color in STYLES})
