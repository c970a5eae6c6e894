"""The table of globals, which all files share."""

from torchlegacy._base.table import Table

G = Table()
