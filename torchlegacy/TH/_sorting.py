"""Sorting and selection.

The keywords serve the Lua-level forms: `base` is the first index, and without `nan_last` NaN is unordered.
"""

from __future__ import annotations

from typing import Any

from torchlegacy._base.errors import TorchIndexError
from torchlegacy._base.signatures import Form
from torchlegacy._kernels import views
from torchlegacy._kernels.tensor import TensorBase
from torchlegacy.TH._declare import declare
from torchlegacy.TH._pointwise import clone
from torchlegacy.TH._reductions import check_dim, check_not_empty, pick_along, prepare_pair
from torchlegacy.TH._results import with_size


def _check_k(k: int, least: int, size: int) -> None:
    if not least <= k <= size:
        raise TorchIndexError(f"k must be from {least} to {size}, the size of the dimension, got {k}")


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
    check_dim(x, dim)
    x = prepare_pair(values, indices, x, x._shape)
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
    check_dim(x, dim)
    shape = x._shape
    _check_k(k, least_k, shape[dim])
    x = prepare_pair(values, indices, x, with_size(shape, dim, k) if k else ())
    if k:
        x._kind.kernels.sorting.topk(values, indices, x, dim, largest, in_order, nan_last, base)


def kth_along(
    values: TensorBase, indices: TensorBase, x: TensorBase, k: int, dim: int, keepdim: bool = True, *, base: int = 0
) -> None:
    check_dim(x, dim)
    _check_k(k, 1, x._shape[dim])
    pick_along(x._kind.kernels.sorting.kthvalue, values, indices, x, dim, keepdim, k - 1, base)


def median_along(
    values: TensorBase, indices: TensorBase, x: TensorBase, dim: int, keepdim: bool = True, *, base: int = 0
) -> None:
    check_dim(x, dim)
    kth_along(values, indices, x, (x._shape[dim] + 1) // 2, dim, keepdim, base=base)


def median_all(x: TensorBase) -> Any:
    check_not_empty(x)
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
    check_dim(x, dim)
    pick_along(x._kind.kernels.sorting.mode, values, indices, x, dim, keepdim, nan_last, base)


def _sort_any(values: TensorBase, indices: TensorBase, x: TensorBase, dim: int, descending: bool) -> None:
    """To the TH of 2019, an empty tensor is a vector."""
    if x._count or dim:
        sort_along(values, indices, x, dim, descending)
    else:
        prepare_pair(values, indices, x, ())


_PAIR = "values!, indices!: LongTensor, x"
declare(
    "sort",
    "Sorts along a dimension. NaN counts as the greatest value.",
    Form(f"{_PAIR}, dim: int, descending: flag", _sort_any),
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
