"""Sorting and selection.

The keywords serve the Lua-level forms: `base` is the first index, and without `nan_last` NaN is unordered.
"""

from __future__ import annotations

from typing import Any

from torchlegacy._base.errors import TorchIndexError, TorchValueError
from torchlegacy._base.signatures import Form
from torchlegacy._kernels import views
from torchlegacy._kernels.tensor import TensorBase
from torchlegacy.TH._declare import declare
from torchlegacy.TH._pointwise import clone
from torchlegacy.TH._reductions import _check_not_empty, _prepare_reduced, check_dim
from torchlegacy.TH._results import drop_dim, prepare, with_size


def _check(values: TensorBase, indices: TensorBase, x: TensorBase, dim: int) -> None:
    check_dim(x, dim)
    if values is indices:
        raise TorchValueError("the values and the indices need tensors of their own")


def _check_k(k: int, least: int, size: int) -> None:
    if not least <= k <= size:
        raise TorchIndexError(f"k must be from {least} to {size}, the size of the dimension, got {k}")


def _prepare_both(values: TensorBase, indices: TensorBase, x: TensorBase, shape: tuple[int, ...]) -> TensorBase:
    return prepare(indices, shape, *prepare(values, shape, x))[0]


def _pick(
    kernel: Any, values: TensorBase, indices: TensorBase, x: TensorBase, dim: int, keepdim: bool, *options: int
) -> None:
    """Runs a kernel that picks one element of each slice."""
    x = _prepare_reduced(indices, _prepare_reduced(values, x, dim, keepdim), dim, keepdim)
    kernel(values, indices, x, dim, *options)
    if not keepdim:
        drop_dim(values, dim)
        drop_dim(indices, dim)


def sort_along(
    values: TensorBase,
    indices: TensorBase,
    x: TensorBase,
    dim: int,
    descending: bool,
    *,
    nan_last: bool = True,
    base: int = 0,
) -> None:
    _check(values, indices, x, dim)
    x = _prepare_both(values, indices, x, x._shape)
    x._kind.kernels.sorting.sort(values, indices, x, dim, descending, nan_last, base)


def top_along(
    values: TensorBase,
    indices: TensorBase,
    x: TensorBase,
    k: int,
    dim: int,
    largest: bool,
    in_order: bool,
    *,
    least_k: int = 0,
    nan_last: bool = True,
    base: int = 0,
) -> None:
    _check(values, indices, x, dim)
    shape = x._shape
    _check_k(k, least_k, shape[dim])
    x = _prepare_both(values, indices, x, with_size(shape, dim, k) if k else ())
    if k:
        x._kind.kernels.sorting.topk(values, indices, x, dim, largest, in_order, nan_last, base)


def kth_along(
    values: TensorBase, indices: TensorBase, x: TensorBase, k: int, dim: int, keepdim: bool = True, *, base: int = 0
) -> None:
    _check(values, indices, x, dim)
    _check_k(k, 1, x._shape[dim])
    _pick(x._kind.kernels.sorting.kthvalue, values, indices, x, dim, keepdim, k - 1, base)


def median_along(
    values: TensorBase, indices: TensorBase, x: TensorBase, dim: int, keepdim: bool = True, *, base: int = 0
) -> None:
    check_dim(x, dim)
    kth_along(values, indices, x, (x._shape[dim] + 1) // 2, dim, keepdim, base=base)


def median_all(x: TensorBase) -> Any:
    _check_not_empty(x)
    value = views.empty(x._kind)
    median_along(value, views.empty(x._kind.index_kind), views.view(x if x._contiguous else clone(x), (x._count,)), 0)
    return value[1]


def mode_along(
    values: TensorBase,
    indices: TensorBase,
    x: TensorBase,
    dim: int,
    keepdim: bool = True,
    *,
    nan_last: bool = True,
    base: int = 0,
) -> None:
    _check(values, indices, x, dim)
    _pick(x._kind.kernels.sorting.mode, values, indices, x, dim, keepdim, nan_last, base)


_PAIR = "values!, indices!: LongTensor, x"
declare(
    "sort",
    "Sorts along a dimension. NaN counts as the greatest value.",
    Form(f"{_PAIR}, dim: int, descending: flag", sort_along),
)
declare(
    "topk",
    "The k smallest or largest elements along a dimension.",
    Form(f"{_PAIR}, k: int, dim: int, largest: flag, sorted: flag", top_along),
)
declare(
    "kthvalue",
    "The kth smallest element along a dimension; k counts from 1.",
    Form(f"{_PAIR}, k: int, dim: int, keepdim: flag", kth_along),
)
declare(
    "median",
    "The middle element along a dimension, or the lower of the two.",
    Form(f"{_PAIR}, dim: int, keepdim: flag", median_along),
)
declare("medianall", "The middle of all elements, or the lower of the two.", Form("x", median_all, returns="float"))
declare(
    "mode",
    "The most frequent element along a dimension, or the smallest of several.",
    Form(f"{_PAIR}, dim: int, keepdim: flag", mode_along),
)
