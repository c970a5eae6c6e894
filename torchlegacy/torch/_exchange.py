"""Sharing memory with NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torchlegacy._base.errors import TorchTypeError, TorchValueError
from torchlegacy._kernels import views
from torchlegacy._kernels.classes import KINDS, Storage, Tensor
from torchlegacy._kernels.storage import borrow, new_storage
from torchlegacy.torch._declare import method_of, publish

if TYPE_CHECKING:
    from numpy.typing import NDArray


@publish
def from_numpy(array: NDArray[Any]) -> Any:
    """A tensor on the array's own memory. Booleans become a ByteTensor, and a scalar array a vector of one element."""
    import numpy as np

    if not isinstance(array, np.ndarray):
        raise TorchTypeError(f"expected a NumPy array, got {type(array).__name__}", function="from_numpy")
    array = np.atleast_1d(np.asarray(array.view(np.uint8) if array.dtype == np.bool_ else array))
    kind = next((kind for kind in KINDS.values() if np.dtype(kind.format) == array.dtype), None)
    if kind is None:
        raise TorchTypeError(f"no tensor type holds {array.dtype}; convert with astype", function="from_numpy")
    if array.size == 0:
        return views.empty(kind)
    steps = [step if size > 1 else max(step, 0) for size, step in zip(array.shape, array.strides, strict=True)]
    if not array.flags.writeable or not array.flags.aligned or min(steps) < 0:
        problem = (
            "has negative strides" if min(steps) < 0 else "is unaligned" if array.flags.writeable else "is read-only"
        )
        raise TorchValueError(f"the array {problem}; pass array.copy()", function="from_numpy")
    strides = [step // kind.itemsize for step in steps]
    extent = 1 + sum((size - 1) * stride for size, stride in zip(array.shape, strides, strict=True))
    storage = new_storage(kind, 0)
    borrow(storage, np.lib.stride_tricks.as_strided(array, (extent,), (kind.itemsize,)).view(np.uint8))
    return views.set_storage(views.empty(kind), storage, 0, array.shape, strides)


@method_of(Tensor, Storage)
def __array__(self: Tensor | Storage, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
    # NumPy takes the buffer by itself. It only comes here when that failed, and then the error should be seen.
    import numpy as np

    return np.array(memoryview(self), dtype=dtype, copy=copy)
