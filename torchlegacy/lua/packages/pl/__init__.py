"""The common parts of Penlight. Requiring `pl` makes a global of each."""

from torchlegacy.lua.packages import lfs
from torchlegacy.lua.packages.pl import List, class_, dir, file, lapp, path, pretty, stringx, tablex, text, utils

EXPORT = True
GLOBALS = {
    **lfs.GLOBALS,
    "List": List.EXPORT,
    "class": class_.EXPORT,
    "dir": dir,
    "file": file,
    "lapp": lapp.EXPORT,
    "path": path,
    "pretty": pretty,
    "stringx": stringx,
    "tablex": tablex,
    "text": text,
    "utils": utils,
}
