"""Tensors and storages as text, character for character as Torch7 prints them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from torchlegacy._base.spelling import format_float
from torchlegacy._kernels import views
from torchlegacy._kernels.classes import KINDS, Storage, Tensor
from torchlegacy._kernels.tensor import size_text
from torchlegacy.TH._pointwise import clone

_LINE_WIDTH = 80


class _Style(NamedTuple):
    """How all the numbers of one tensor are written. A width of 0 means no padding, and no limit to a line."""

    width: int
    precision: int
    notation: str
    scale: float = 1

    def text(self, value: float) -> str:
        # The scale of the smallest subnormal numbers underflows to 0.
        scaled = value / self.scale if self.scale else value * math.inf
        return format_float(scaled if self.precision else int(value), self.precision, self.notation).rjust(self.width)

    def heading(self) -> str:
        return "" if self.scale == 1 else f"{self.scale:g} *\n"


def _digits_before_point(magnitude: float) -> float:
    if magnitude == math.inf:
        return math.inf
    return math.floor(math.log10(magnitude)) + 1 if magnitude else 1


def _choose_style(values: Sequence[float]) -> _Style:
    if any(map(math.isnan, values)):
        return _Style(0, 6, "f")
    fewest, most = (_digits_before_point(extreme(map(abs, values))) for extreme in (min, max))
    if all(value.is_integer() or math.isinf(value) for value in values):
        return _Style(11, 4, "e") if most > 9 else _Style(int(most) + 1, 0, "f")
    if most - fewest > 4:
        return _Style(12 if max(abs(most), abs(fewest)) > 99 else 11, 4, "e")
    if 0 <= most <= 5:
        return _Style(max(int(most), 1) + 6, 4, "f")
    return _Style(7, 4, "f", 10.0 ** (most - 1))


def _matrix(cells: Sequence[str], columns: int, style: _Style, indent: str) -> str:
    """The rows, in as many blocks of columns as the width of a line demands."""
    per_line = (_LINE_WIDTH - len(indent)) // (style.width + 1) if style.width else columns
    margin = indent if style.scale == 1 else indent + " "
    blocks = []
    for first in range(0, columns, per_line):
        last = min(first + per_line, columns)
        title = f"Columns {first + 1} to {last}\n{indent}" if per_line < columns else ""
        rows = [" ".join(cells[start + first : start + last]) + "\n" for start in range(0, len(cells), columns)]
        blocks.append(title + (style.heading() and style.heading() + margin) + margin.join(rows))
    return indent + "\n".join(blocks)


def _matrices(cells: Sequence[str], shape: Sequence[int], style: _Style) -> Iterator[str]:
    """Each matrix under its leading indices, of which the first changes fastest."""
    *leading, rows, columns = shape
    for backwards in product(*map(range, reversed(leading))):
        start, label = 0, ""
        for index, size in zip(reversed(backwards), leading, strict=True):
            start, label = start * size + index, f"{label}{index + 1},"
        matrix = cells[start * rows * columns : (start + 1) * rows * columns]
        yield f"({label}.,.) = \n" + _matrix(matrix, columns, style, " ")


def _elements(x: Tensor) -> str:
    values = list(clone(x, KINDS["Double"])._storage or ())
    if not values:
        return ""
    style = _choose_style(values)
    cells = [style.text(value) for value in values]
    if x._ndim == 1:
        return style.heading() + "\n".join(cells) + "\n"
    if x._ndim == 2:
        return _matrix(cells, x._shape[1], style, "")
    return "\n".join(_matrices(cells, x._shape, style))


def _tensor_text(x: Tensor) -> str:
    size = f"of size {size_text(x)}" if x._ndim else "with no dimension"
    return f"{_elements(x)}[{x._typename} {size}]\n"


def _storage_text(storage: Storage) -> str:
    return f"{_elements(views.flat(storage))}[{storage._typename} of size {len(storage)}]\n"


for _name in ("__str__", "__repr__", "__tostring__"):
    setattr(Tensor, _name, _tensor_text)
    setattr(Storage, _name, _storage_text)
