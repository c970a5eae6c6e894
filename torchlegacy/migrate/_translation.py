"""The stages in order: parsing, scope analysis, inference and writing."""

from __future__ import annotations

import ast
import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType

from torchlegacy.migrate import _nodes as n
from torchlegacy.migrate._context import Line
from torchlegacy.migrate._findings import LuaSyntaxError
from torchlegacy.migrate._inference import Inference
from torchlegacy.migrate._parsing import LONGEST_CHAIN, parse
from torchlegacy.migrate._program import Program
from torchlegacy.migrate._scopes import resolve
from torchlegacy.migrate._writer import Writer


@contextmanager
def room_for_trees() -> Iterator[None]:
    """Each stage takes a few frames for each level of the tree, and makes many objects but no garbage."""
    limit, collects = sys.getrecursionlimit(), gc.isenabled()
    gc.disable()
    sys.setrecursionlimit(limit + 12 * LONGEST_CHAIN)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collects:
            gc.enable()


def read(data: bytes) -> n.Function:
    chunk = parse(data)
    resolve(chunk)
    return chunk


def compiled(lines: list[Line], file: str, *, cites_lua: bool) -> CodeType:
    origins = [line.origin for line in lines for _ in range(line.text.count("\n") + 1)]
    try:
        with warnings.catch_warnings(action="ignore"):
            text = "\n".join(line.text for line in lines)
            if not cites_lua:
                return compile(text, "<migrated>", "exec", dont_inherit=True)
            tree = ast.parse(text)
            for node in ast.walk(tree):
                if hasattr(node, "lineno"):
                    origin = origins[node.lineno - 1]
                    vars(node).update(lineno=origin, end_lineno=origin, col_offset=-1, end_col_offset=-1)
            origins = list(range(1, max(origins) + 1))
            return compile(tree, file, "exec", dont_inherit=True)
    except SyntaxError as error:
        origin = origins[min(error.lineno or 1, len(origins)) - 1]
        raise LuaSyntaxError(f"Python cannot compile this ({error.msg}); split it up", origin) from None
    except (RecursionError, MemoryError):
        raise LuaSyntaxError("nested too deeply for Python; split it up", 1) from None


def compile_lua(data: bytes, file: str) -> CodeType:
    """The code of one file of a program whose other files are not known."""
    with room_for_trees():
        chunk = read(data)
        return compiled(Writer(chunk, Inference(Program({file: chunk}, is_closed=False))).write(), file, cites_lua=True)
