"""The stages in order: parsing, scope analysis, inference and writing."""

from __future__ import annotations

import ast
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
def room_to_recurse() -> Iterator[None]:
    """Each stage takes a few frames for each level of the tree."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 12 * LONGEST_CHAIN)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def read(data: bytes) -> n.Function:
    chunk = parse(data)
    resolve(chunk)
    return chunk


def compiled(lines: list[Line], file: str) -> CodeType:
    """Code whose line numbers are those of the Lua."""
    origins = [line.origin for line in lines for _ in range(line.text.count("\n") + 1)]
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse("\n".join(line.text for line in lines))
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
    with room_to_recurse():
        chunk = read(data)
        return compiled(Writer(chunk, Inference(Program({file: chunk}, is_closed=False))).write(), file)
