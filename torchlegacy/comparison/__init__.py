"""Finds where a port's results differ from the recorded ones."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torchlegacy.comparison._elements import Tolerance
from torchlegacy.comparison._results import Comparison, Entry
from torchlegacy.comparison._sources import loaded
from torchlegacy.comparison._walk import Walk

__all__ = ["Comparison", "Entry", "compare"]


def compare(
    legacy: Any,
    new: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    exact: bool = False,
    ignore: str | Iterable[str] = (),
) -> Comparison:
    """Compares two tensors, arrays, tables or models, or the .t7, .npy or .npz files at two paths.

    Numbers match when `|new - legacy| <= atol + rtol * |legacy|`, and NaN matches only NaN. A tolerance that is not
    given follows the element type; `exact` sets both to 0. `rtol` never applies to integer tensors.

    `ignore` leaves out paths, with all below them. In its patterns `*` and `?` are wild and brackets are not:
    `"*.gradInput"`, `"model.modules[2]"`.
    """
    walk = Walk(Tolerance.checked(rtol, atol, exact), ignore)
    return Comparison(walk.run(loaded(legacy), loaded(new)))
