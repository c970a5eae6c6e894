"""The sizes of a layer's tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from torchlegacy._kernels import views
from torchlegacy._kernels.tensor import TensorBase

T = TypeVar("T", bound=TensorBase)
Shape = tuple[int, ...]

#: The kernels hold a window's size, stride, padding and dilation in 32 bits.
LARGEST_SETTING = 2**31 - 1


def shape_text(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes)) or "empty"


def as_batch(x: T, dims: int) -> T:
    """x if it has a batch's number of dimensions, or else a view of it as a batch of one."""
    return x if x._ndim == dims else views.unsqueeze(x, 0)
