"""Lua text to Python text.

`_parsing` makes the tree of `_nodes`. `_scopes` ties names to declarations, `_program` gathers what all files show
together, and `_inference` finds what each expression may be. `_writer` and its parts then choose plain Python wherever
that means the same, and a helper from `torchlegacy.lua` elsewhere.
"""

from torchlegacy.migrate._findings import Finding, LuaSyntaxError
from torchlegacy.migrate._project import Migration, translate
from torchlegacy.migrate._translation import compile_lua

__all__ = ["Finding", "LuaSyntaxError", "Migration", "compile_lua", "translate"]
