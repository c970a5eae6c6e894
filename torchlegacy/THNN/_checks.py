"""Checks that many layers make before they change anything."""

from __future__ import annotations

from torchlegacy._base.errors import TorchValueError
from torchlegacy._kernels.tensor import TensorBase, size_text
from torchlegacy.THNN._shapes import shape_text


def check_dims(name: str, x: TensorBase, *dims: int) -> None:
    if x._ndim not in dims:
        raise TorchValueError(f"expected {' or '.join(map(str, dims))} dimensions in {name}, got size {size_text(x)}")


def check_shape(name: str, x: TensorBase, shape: tuple[int, ...]) -> None:
    if x._shape != shape:
        hint = "; call forward before backward" if name == "output" else ""
        raise TorchValueError(f"expected size {shape_text(shape)} for {name}, got {size_text(x)}{hint}")


def check_count(name: str, x: TensorBase, count: int) -> None:
    if x._count != count:
        hint = "; call forward before backward" if name in ("output", "noise") else ""
        raise TorchValueError(f"expected {count} elements in {name}, got size {size_text(x)}{hint}")
