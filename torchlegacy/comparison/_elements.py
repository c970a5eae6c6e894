"""Tolerances, and the errors between two numbers or two arrays."""

from __future__ import annotations

import math
import sys
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlegacy._base.errors import TorchValueError

# rtol and atol by the bytes in a float: room for another order of summation, carried through a training run.
_DEFAULTS = {2: (1e-2, 1e-3), 4: (1e-4, 1e-5), 8: (1e-9, 1e-9)}

_BATCH = 1 << 14


class Tolerance(NamedTuple):
    """What the user asked for; None leaves it to the type."""

    rtol: float | None
    atol: float | None

    @classmethod
    def checked(cls, rtol: float | None, atol: float | None, exact: bool) -> Tolerance:
        for name, value in (("rtol", rtol), ("atol", atol)):
            if value is not None and not (isinstance(value, Real) and 0 <= _plain(value) <= sys.float_info.max):
                raise TorchValueError(f"{name} must be a finite number that is not negative, got {value!r}")
            if value is not None and exact:
                raise TorchValueError(f"exact cannot be combined with {name}")
        return cls(0, 0) if exact else cls(rtol, atol)

    def limits(self, *dtypes: np.dtype[Any]) -> tuple[float, float]:
        """rtol and atol for the least precise floating type among these. Without one, the defaults are 0."""
        widths = [min(np.finfo(dtype).bits // 8, 8) for dtype in dtypes if dtype.kind in "fc"]
        rtol, atol = _DEFAULTS[min(widths)] if widths else (0, 0)
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol


class Errors(NamedTuple):
    """The numeric fields of an Entry, in their order."""

    elements: int = 0
    differing: int = 0
    max_abs: float | None = None
    max_rel: float | None = None
    worst_index: tuple[int, ...] | None = None
    worst_values: tuple[float, float] | None = None


def between_numbers(legacy: Any, new: Any, tolerance: Tolerance) -> Errors:
    if _plain(legacy) == _plain(new) or (legacy != legacy and new != new):
        return Errors(1, 0, 0, 0)
    rtol, atol = tolerance.limits(np.asarray(legacy).dtype, np.asarray(new).dtype)
    legacy, new = _plain(legacy), _plain(new)
    try:
        error = abs(new - legacy)
        if math.isfinite(error):
            differs = error > atol + rtol * abs(legacy)
            return Errors(1, int(differs), error, error / abs(legacy) if legacy else math.inf)
    except OverflowError:
        pass
    return Errors(1, 1, math.inf, math.inf)


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number


def between_arrays(legacy: NDArray[Any], new: NDArray[Any], tolerance: Tolerance) -> Errors:
    """For equal shapes. It works in batches, so it needs little memory beside the arrays."""
    count = legacy.size
    if not count:
        return Errors()
    if legacy.dtype.kind not in "biufc" or new.dtype.kind not in "biufc":
        return Errors(count, int(np.count_nonzero(legacy != new))) if legacy.dtype.kind == new.dtype.kind else Errors()
    # Where both are expanded, one slice says all.
    once = tuple(slice(None if any(steps) else 1) for steps in zip(legacy.strides, new.strides, strict=True))
    legacy, new = legacy[once], new[once]
    rtol, atol = tolerance.limits(legacy.dtype, new.dtype)
    common = np.result_type(legacy.dtype, new.dtype)
    wide = np.result_type(common, {"i": "i8", "u": "u8", "b": "u8"}.get(common.kind, "f8"))
    batches = np.nditer(
        [legacy, new], ["external_loop", "buffered"], op_dtypes=[wide, wide], order="C", buffersize=_BATCH
    )

    differing, max_abs, max_rel, worst, worst_rank = 0, 0, 0.0, 0, (False, 0)
    with np.errstate(all="ignore"):
        for old, fresh in batches:
            if np.array_equal(old, fresh):
                continue
            error, relative, outside = _errors(old, fresh, rtol, atol)
            found = int(np.count_nonzero(outside))
            position = int(np.argmax(np.where(outside, error, 0) if found else error))
            if (rank := (found > 0, error[position].item())) > worst_rank:
                worst, worst_rank = batches.iterindex + position, rank
            differing += found
            max_abs, max_rel = max(max_abs, error.max().item()), max(max_rel, float(relative.max()))
    if not max_abs:
        return Errors(count, 0, 0, 0)
    index = np.unravel_index(worst, legacy.shape)
    values = legacy[index].item(), new[index].item()
    return Errors(count, differing * (count // legacy.size), max_abs, max_rel, tuple(int(i) + 1 for i in index), values)


def _errors(legacy: Any, new: Any, rtol: float, atol: float) -> tuple[Any, Any, Any]:
    """The absolute and relative error of each element, and whether it is out of tolerance."""
    if legacy.dtype.kind in "iu":
        # The distance between any two longs fits in an unsigned one; in a double it would be rounded.
        error = (np.maximum(legacy, new) - np.minimum(legacy, new)).view(np.uint64)
        magnitude = np.abs(legacy.astype(np.float64))
        outside = error > int(atol)
    else:
        error, magnitude = np.abs(new - legacy), np.abs(legacy)
        error[np.isnan(error)] = np.inf
        error[(legacy == new) | (np.isnan(legacy) & np.isnan(new))] = 0
        outside = (error > atol + rtol * magnitude) | np.isinf(error)
    return error, np.where(error == 0, 0, np.where(np.isinf(error), np.inf, error / magnitude)), outside
