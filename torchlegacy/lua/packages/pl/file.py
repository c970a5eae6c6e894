"""Penlight's `file`: other names for functions of `utils`, `dir` and `path`."""

from torchlegacy.lua.library import os
from torchlegacy.lua.packages.pl import dir, path, utils

__all__ = ["access_time", "copy", "creation_time", "delete", "modified_time", "move", "read", "write"]

read, write = utils.readfile, utils.writefile
copy, move, delete = dir.copyfile, dir.movefile, os.remove
access_time, creation_time, modified_time = path.getatime, path.getctime, path.getmtime
