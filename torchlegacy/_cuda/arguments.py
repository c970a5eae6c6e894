"""Python's values as the bytes of a kernel's parameters, which cuda/tensors.cuh declares.

| Parameter | Takes |
|---|---|
| `T*` | A contiguous tensor, or None |
| `View<T>` | Any tensor, or None |
| `Slices<T>` | `(tensor, dim)` or `(tensor, dims)`: the slices run along these dimensions |
| `Array<T, N>` | A tensor of N dimensions |
| `List<Item, N>` | N values |
| `Index`, `int`, `double`, `bool`, `T` | A number |

Each tensor is checked against the parameter's type and the current device, so a kernel never gets foreign memory.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from torchlegacy._base.errors import TorchTypeError, TorchValueError
from torchlegacy._base.registry import type_of
from torchlegacy._cuda.sources import split_list
from torchlegacy._kernels.classes import KINDS
from torchlegacy._kernels.tensor import TensorBase, size_text

#: Takes a value and the current device.
Packer = Callable[[Any, int], bytes]

_MAX_DIMS = 16
_ELEMENTS = {"Index": "Long", "int": "Int", "float": "Float", "double": "Double"}
_PLAIN_NUMBERS = {"Index": "q", "int": "i", "unsigned": "I", "unsigned long long": "Q", "double": "d", "bool": "?"}
_ADDRESS = struct.Struct("Q").pack


def merged(sizes: Iterable[int], strides: Iterable[int]) -> list[tuple[int, int]]:
    """The fewest sizes and strides, innermost first, that give the same elements in the same order."""
    dims: list[tuple[int, int]] = []
    for size, stride in reversed(list(zip(sizes, strides, strict=True))):
        if dims and dims[-1][0] * dims[-1][1] == stride:
            dims[-1] = (dims[-1][0] * size, dims[-1][1])
        elif size > 1:
            dims.append((size, stride))
    return dims or [(1, 1)]


@lru_cache(maxsize=4096)
def _shape(sizes: tuple[int, ...], strides: tuple[int, ...]) -> bytes:
    dims = merged(sizes, strides)
    columns = zip(*dims, *[(1, 0)] * (_MAX_DIMS - len(dims)), strict=True)
    return struct.pack(f"{1 + 2 * _MAX_DIMS}q", len(dims), *(number for column in columns for number in column))


def _element(type_: str) -> str:
    type_ = type_.removeprefix("const ")
    if total := re.fullmatch(r"Total<(\w+)>", type_):
        return "Double" if KINDS[total[1]].floating else "Long"
    return _ELEMENTS.get(type_, type_)


def address_of(x: TensorBase | None, element: str, device: int) -> int:
    if x is None or not x._count:
        return 0
    if x._kind.name != element or x._kind.memory is None:
        raise TorchTypeError(f"expected a torch.Cuda{element.removeprefix('Float')}Tensor, got a {type_of(x)}")
    if x._device != device:
        raise TorchValueError(
            f"a tensor is on GPU {x._device}, but the current one is {device}; use cutorch.setDevice, or copy it"
        )
    return x._address


def _pointer(element: str) -> Packer:
    def pack(x: TensorBase | None, device: int) -> bytes:
        if x is not None and not x._contiguous:
            raise TorchValueError(f"a kernel needs a contiguous tensor, got a strided one of size {size_text(x)}")
        return _ADDRESS(address_of(x, element, device))

    return pack


def _view(element: str) -> Packer:
    def pack(x: TensorBase | None, device: int) -> bytes:
        if x is None:
            return bytes(16) + _shape((), ())
        return struct.pack("Qq", address_of(x, element, device), x._count) + _shape(x._shape, x._strides)

    return pack


def _slices(element: str) -> Packer:
    def pack(slices: tuple[TensorBase, int | Sequence[int]], device: int) -> bytes:
        x, along = slices[0], (slices[1],) if isinstance(slices[1], int) else slices[1]
        across = [dim for dim in range(x._ndim) if dim not in along]
        sizes, strides, length = x._shape, x._strides, 1
        for dim in along:
            length *= sizes[dim]
        shapes = (_shape(tuple(sizes[d] for d in dims), tuple(strides[d] for d in dims)) for dims in (across, along))
        return struct.pack("Qqq", address_of(x, element, device), x._count // length, length) + b"".join(shapes)

    return pack


def _array(element: str, ndim: int) -> Packer:
    layout = struct.Struct(f"Q{2 * ndim}q")

    def pack(x: TensorBase, device: int) -> bytes:
        if x._ndim != ndim:
            raise TorchValueError(f"a kernel needs {ndim} dimensions, got a tensor of size {size_text(x)}")
        return layout.pack(address_of(x, element, device), *x._shape, *x._strides)

    return pack


def _list(item: Packer, count: int, filler: Any) -> Packer:
    def pack(values: Sequence[Any], device: int) -> bytes:
        if len(values) != count:
            raise TorchValueError(f"a kernel needs {count} values, got {len(values)}")
        return b"".join([item(value, device) for value in values or [filler]])

    return pack


def packer(type_: str) -> Packer:
    """For a parameter's type, in which the template's parameters have been replaced by their values."""
    if type_.endswith("*"):
        return _pointer(_element(type_[:-1]))
    if type_ in _PLAIN_NUMBERS:
        plain = struct.Struct(_PLAIN_NUMBERS[type_]).pack
        return lambda value, _: plain(value)
    name, _, inner = type_.removesuffix(">").partition("<")
    match name, split_list(inner):
        case "View", [element]:
            return _view(_element(element))
        case "Slices", [element]:
            return _slices(_element(element))
        case "Array", [element, ndim]:
            return _array(_element(element), int(ndim))
        case "List", [item, count]:
            return _list(packer(item), int(count), None if item.endswith(("*", ">")) else 0)
    kind = KINDS[_element(type_)]
    held = struct.Struct(kind.format).pack
    return lambda value, _: held(kind.cast(value))
