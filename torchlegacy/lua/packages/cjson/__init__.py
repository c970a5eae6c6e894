"""Lua CJSON."""

from torchlegacy.lua.packages.cjson._codec import new

EXPORT = new()
GLOBALS = {"cjson": EXPORT}
