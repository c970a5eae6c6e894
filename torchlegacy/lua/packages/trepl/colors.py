"""The terminal's escape codes by name. They are empty unless the output is a terminal."""

import sys

from torchlegacy._base.table import as_table
from torchlegacy.lua.packages._colors import STYLES

EXPORT = as_table(STYLES if sys.stdout and sys.stdout.isatty() else dict.fromkeys(STYLES, ""))
