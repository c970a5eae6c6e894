"""Matrix products. Each `add...` function computes result = beta * x + alpha * left * right."""

from __future__ import annotations

from typing import NoReturn

from torchlegacy._base.errors import TorchValueError
from torchlegacy._base.signatures import Form
from torchlegacy._kernels import views
from torchlegacy._kernels.tensor import TensorBase, size_text
from torchlegacy.TH._declare import declare
from torchlegacy.TH._pointwise import contiguous, copy, refuse_counts

Shape = tuple[int, ...]


def _refuse_factors(expected: str, left: TensorBase, right: TensorBase) -> NoReturn:
    raise TorchValueError(f"size mismatch: expected {expected}, got {size_text(left)} and {size_text(right)}")


def _mv_shape(left: TensorBase, right: TensorBase) -> Shape:
    shape = left._shape
    if len(shape) != 2 or right._shape != shape[1:]:
        _refuse_factors("an n x k matrix and a vector of k", left, right)
    return shape[:1]


def _mm_shape(left: TensorBase, right: TensorBase) -> Shape:
    first, second = left._shape, right._shape
    if len(first) != 2 or len(second) != 2 or first[1] != second[0]:
        _refuse_factors("matrices of n x k and k x m", left, right)
    return first[0], second[1]


def _outer_shape(left: TensorBase, right: TensorBase) -> Shape:
    if left._ndim != 1 or right._ndim != 1:
        _refuse_factors("two vectors", left, right)
    return left._count, right._count


def _bmm_shape(left: TensorBase, right: TensorBase) -> Shape:
    first, second = left._shape, right._shape
    if len(first) != 3 or len(second) != 3 or first[0] != second[0] or first[2] != second[1]:
        _refuse_factors("batches of b x n x k and b x k x m", left, right)
    return first[0], first[1], second[2]


def _multiply_add(
    result: TensorBase,
    shape: Shape,
    beta: float,
    x: TensorBase | None,
    alpha: float,
    left: TensorBase,
    right: TensorBase,
) -> None:
    if x is not None and x._shape != shape:
        expected = "x".join(map(str, shape))
        raise TorchValueError(f"size mismatch: the product is {expected}, but the tensor to add is {size_text(x)}")
    if result._shape != shape:
        if result is left or result is right:
            left, right = views.alias(left), views.alias(right)
        views.resize(result, shape)
    kernel = result._kind.kernels.products.multiply_add
    if not kernel(result, beta, result if x is None else x, alpha, left, right):
        apart = views.empty_like(result)
        kernel(apart, beta, apart if x is None else x, alpha, left, right)
        copy(result, apart)


def addmv(result: TensorBase, beta: float, x: TensorBase, alpha: float, left: TensorBase, right: TensorBase) -> None:
    _multiply_add(result, _mv_shape(left, right), beta, x, alpha, left, right)


def addmm(result: TensorBase, beta: float, x: TensorBase, alpha: float, left: TensorBase, right: TensorBase) -> None:
    _multiply_add(result, _mm_shape(left, right), beta, x, alpha, left, right)


def addr(result: TensorBase, beta: float, x: TensorBase, alpha: float, left: TensorBase, right: TensorBase) -> None:
    _multiply_add(result, _outer_shape(left, right), beta, x, alpha, left, right)


def addbmm(result: TensorBase, beta: float, x: TensorBase, alpha: float, left: TensorBase, right: TensorBase) -> None:
    _multiply_add(result, _bmm_shape(left, right)[1:], beta, x, alpha, left, right)


def baddbmm(result: TensorBase, beta: float, x: TensorBase, alpha: float, left: TensorBase, right: TensorBase) -> None:
    _multiply_add(result, _bmm_shape(left, right), beta, x, alpha, left, right)


def mv(result: TensorBase, left: TensorBase, right: TensorBase) -> None:
    _multiply_add(result, _mv_shape(left, right), 0, None, 1, left, right)


def mm(result: TensorBase, left: TensorBase, right: TensorBase) -> None:
    _multiply_add(result, _mm_shape(left, right), 0, None, 1, left, right)


def ger(result: TensorBase, left: TensorBase, right: TensorBase) -> None:
    _multiply_add(result, _outer_shape(left, right), 0, None, 1, left, right)


def bmm(result: TensorBase, left: TensorBase, right: TensorBase) -> None:
    _multiply_add(result, _bmm_shape(left, right), 0, None, 1, left, right)


def dot(x: TensorBase, y: TensorBase) -> float:
    if x._count != y._count:
        refuse_counts(x, y)
    total: float = x._kind.kernels.products.dot(x, y)
    return total


def match(result: TensorBase, x: TensorBase, y: TensorBase, gain: float) -> None:
    """The squared distance of each slice of x to each slice of y, times the gain."""
    if not x._count or not y._count or x._count // len(x) != y._count // len(y):
        _refuse_factors("two tensors whose rows have equally many elements", x, y)
    distances = views.empty(x._kind, (len(x), len(y)))
    x._kind.kernels.products.match(distances, contiguous(x), contiguous(y), gain, len(x), len(y))
    copy(views.resize_as(result, distances), distances)


declare(
    "baddbmm",
    "result = beta * t + alpha * batch1 * batch2, matrix by matrix.",
    Form("result!, beta: number, t, alpha: number, batch1, batch2", baddbmm),
)
