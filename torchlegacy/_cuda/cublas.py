"""Batches of Float and Double matrix products, by cuBLAS on CuPy's handle and current stream."""

from __future__ import annotations

import ctypes
from typing import Any

import cupy

from torchlegacy._base.errors import TorchError
from torchlegacy._cuda.arguments import address_of
from torchlegacy._cuda.kernels.mapping import clone, copy
from torchlegacy._cuda.memory import current_device
from torchlegacy._kernels import views
from torchlegacy._kernels.tensor import TensorBase

#: Sizes and leading dimensions are C ints.
LARGEST = 2**31 - 1
_AS_STORED, _TRANSPOSED = 0, 1  # cublasOperation_t
_SCALARS_ON_HOST = 0  # cublasPointerMode_t
_FULL_PRECISION = 0  # cublasMath_t: the default, which never rounds to TF32


def library() -> Any:
    try:
        from cupy_backends.cuda.libs import cublas
    except (ImportError, OSError, RuntimeError) as error:
        raise TorchError(
            "matrix products and convolutions on the GPU need cuBLAS, which CuPy cannot load; "
            "install it with `pip install 'cupy-cuda13x[ctk]'`, or 'cupy-cuda12x[ctk]' for CUDA 12"
        ) from error
    return cublas


def _row_step(x: TensorBase) -> int:
    """The leading dimension of matrices that are stored by rows, and 0 for any others."""
    (_, rows, columns), (_, down, across) = x._shape, x._strides
    step = columns if rows == 1 else down
    return step if (across == 1 or columns == 1) and columns <= step <= LARGEST else 0


def _flipped(x: TensorBase) -> TensorBase:
    return views.transpose(x, 1, 2)


def _readable(x: TensorBase) -> tuple[TensorBase, int, int]:
    """The matrices or a copy of them, with the operation and the leading dimension that give their transposes."""
    if step := _row_step(x):
        return x, _AS_STORED, step
    if step := _row_step(_flipped(x)):
        return x, _TRANSPOSED, step
    return _readable(clone(x) if x._strides[0] else views.expand(clone(views.narrow(x, 0, 0, 1)), x._shape))


def _gemm(result: TensorBase, beta: float, alpha: float, left: TensorBase, right: TensorBase) -> None:
    """cuBLAS stores by columns, so it sees each matrix transposed, and gets the factors in the other order."""
    cublas, kind, device = library(), result._kind.name, current_device()
    routine = cublas.sgemmStridedBatched if kind == "Float" else cublas.dgemmStridedBatched
    number = ctypes.c_float if kind == "Float" else ctypes.c_double
    scalars = number(alpha), number(beta)
    (count, rows, columns), depth = result._shape, left._shape[2]
    (left, left_form, left_step), (right, right_form, right_step) = _readable(left), _readable(right)
    a, b, c = [
        (address_of(x, kind, device), step, x._strides[0] if count > 1 else 0)
        for x, step in ((right, right_step), (left, left_step), (result, _row_step(result)))
    ]
    alpha_at, beta_at = map(ctypes.addressof, scalars)
    try:
        handle = cupy.cuda.Device().cublas_handle
        # The handle is shared with whatever else uses CuPy in this thread.
        pointer_mode, math_mode = cublas.getPointerMode(handle), cublas.getMathMode(handle)
        try:
            cublas.setPointerMode(handle, _SCALARS_ON_HOST)
            cublas.setMathMode(handle, _FULL_PRECISION)
            routine(handle, right_form, left_form, columns, rows, depth, alpha_at, *a, *b, beta_at, *c, count)
        finally:
            cublas.setPointerMode(handle, pointer_mode)
            cublas.setMathMode(handle, math_mode)
    except cublas.CUBLASError as error:
        raise TorchError(f"cuBLAS failed to multiply {rows}x{depth} by {depth}x{columns}: {error}") from None


def _in_halves(result: TensorBase, beta: float, alpha: float, left: TensorBase, right: TensorBase) -> None:
    sizes = (*result._shape, left._shape[2])
    size = max(sizes)
    # Where each of the result, the left factor and the right one has the dimension that is cut.
    dims = [(0, 0, 0), (1, 1, None), (2, None, 2), (None, 2, 1)][sizes.index(size)]
    for start, length in ((0, size // 2), (size // 2, size - size // 2)):
        c, a, b = [
            x if dim is None else views.narrow(x, dim, start, length)
            for x, dim in zip((result, left, right), dims, strict=True)
        ]
        multiply(c, 1 if start and dims[0] is None else beta, alpha, a, b)


def multiply(result: TensorBase, beta: float, alpha: float, left: TensorBase, right: TensorBase) -> None:
    """result = beta * result + alpha * left * right, for tensors of three dimensions with any strides.

    The result lies apart from the factors and repeats no element. It is not read if beta is 0.
    """
    if max(*result._shape, left._shape[2]) > LARGEST:
        _in_halves(result, beta, alpha, left, right)
    elif _row_step(result):
        _gemm(result, beta, alpha, left, right)
    elif _row_step(_flipped(result)):
        _gemm(_flipped(result), beta, alpha, _flipped(right), _flipped(left))
    else:
        dense = clone(result) if beta else views.empty_like(result)
        _gemm(dense, beta, alpha, left, right)
        copy(result, dense)
