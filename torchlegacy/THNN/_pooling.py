"""Maxima and averages of evenly spaced windows, over planes and volumes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from torchlegacy._base.errors import TorchValueError
from torchlegacy._kernels.tensor import TensorBase
from torchlegacy.THNN import _planes as planes
from torchlegacy.THNN._checks import check_shape
from torchlegacy.THNN._declare import declare
from torchlegacy.THNN._planes import Sizes, remembered, split_shape, tables, text

if TYPE_CHECKING:
    from torchlegacy._kernels.axes import Windows

#: A volume's index holds one byte for each axis, and this where no element won.
_NO_INDEX_IN_VOLUME = 0xFFFFFF
_LARGEST_SETTING = 2**31 - 1


class Sliding(NamedTuple):
    """Evenly spaced windows. Each field has a number for each dimension of a plane, in the tensor's order."""

    kernel: Sizes
    stride: Sizes
    pad: Sizes
    dilation: Sizes

    @classmethod
    def from_arguments(cls, numbers: Sizes, rank: int) -> Sliding:
        """THNN lists width before height, and time before both. Padding and dilation may be left out."""
        order = (1, 0) if rank == 2 else (0, 2, 1)
        numbers += ((0,) * rank + (1,) * rank)[len(numbers) - 2 * rank :]
        return cls(*[tuple(numbers[start + axis] for axis in order) for start in range(0, 4 * rank, rank)])

    def check(self) -> None:
        for name, values in zip(self._fields, self, strict=True):
            if name != "pad" and not 1 <= min(values) <= max(values) <= _LARGEST_SETTING:
                raise TorchValueError(f"expected a {name} between 1 and 2^31, got {text(values)}")
        if any(not -_LARGEST_SETTING <= pad <= kernel // 2 for pad, kernel in zip(self.pad, self.kernel, strict=True)):
            raise TorchValueError(
                f"expected at most half the kernel {text(self.kernel)} as padding, got {text(self.pad)}"
            )

    def outputs(self, sizes: Sizes, ceil: bool = False) -> Sizes:
        self.check()
        counts = []
        for size, kernel, stride, pad, dilation in zip(sizes, *self, strict=True):
            slack = size + 2 * pad - (kernel - 1) * dilation - 1
            count = (-(-slack // stride) if ceil else slack // stride) + 1
            # Torch7 drops a last window that starts past the input only when some axis has padding.
            counts.append(count - (any(self.pad) and (count - 1) * stride >= size + pad))
        if min(counts) < 1:
            raise TorchValueError(f"the kernel {text(self.kernel)} does not fit an input of {text(sizes)}")
        planes.check_planes(sizes, tuple(counts))
        return tuple(counts)


def byte_fields(sizes: Sizes, outputs: Sizes, sliding: Sliding) -> list[Any]:
    """How to read the index of a volume."""
    axes = zip(sizes, outputs, sliding.stride, sliding.pad, sliding.dilation, (0, 8, 16), strict=True)
    return [tables().sliding_field(*axis, bits=8) for axis in axes]


@remembered
def _maxima(sizes: Sizes, settings: Sizes) -> tuple[Sizes, Windows]:
    sliding = Sliding.from_arguments(settings[:-1], len(sizes))
    outputs = sliding.outputs(sizes, ceil=bool(settings[-1]))
    axes = [tables().sliding(*axis) for axis in zip(sizes, outputs, *sliding, strict=True)]
    if len(sizes) == 2:
        return outputs, tables().indexed_by_position(*axes)
    if max(sliding.kernel) > 255:
        raise TorchValueError(f"expected a kernel of at most 255 along each axis, got {text(sliding.kernel)}")
    return outputs, tables().indexed_by_fields(axes, byte_fields(sizes, outputs, sliding), no_index=_NO_INDEX_IN_VOLUME)


def max_output(x: TensorBase, output: TensorBase, indices: TensorBase, *settings: int, rank: int) -> None:
    batch, sizes = split_shape(x, rank)
    outputs, windows = _maxima(sizes, settings)
    planes.largest(output, indices, batch + outputs, x, windows, rank)


def max_input_gradient(
    x: TensorBase, gradient: TensorBase, result: TensorBase, indices: TensorBase, *settings: int, rank: int
) -> None:
    batch, sizes = split_shape(x, rank)
    outputs, windows = _maxima(sizes, settings)
    planes.route_gradient(result, sizes, gradient, batch + outputs, indices, windows)


@remembered
def _averages(sizes: Sizes, settings: Sizes) -> tuple[Sizes, Windows]:
    sliding, (ceil, count_pad) = Sliding.from_arguments(settings[:-2], len(sizes)), settings[-2:]
    outputs = sliding.outputs(sizes, ceil=bool(ceil))
    axes = zip(sizes, outputs, sliding.kernel, sliding.stride, sliding.pad, strict=True)
    return outputs, tables().windows([tables().averaging(*axis, count_pad) for axis in axes])


def average_output(x: TensorBase, output: TensorBase, *settings: int, rank: int) -> None:
    batch, sizes = split_shape(x, rank)
    outputs, windows = _averages(sizes, settings)
    planes.combine(output, batch + outputs, x, windows, rank)


def average_input_gradient(x: TensorBase, gradient: TensorBase, result: TensorBase, *settings: int, rank: int) -> None:
    batch, sizes = split_shape(x, rank)
    outputs, windows = _averages(sizes, settings)
    check_shape("gradOutput", gradient, batch + outputs)
    planes.combine(result, batch + sizes, gradient, windows.transposed, rank)


def integers(prefixes: str, axes: str) -> str:
    """Parameters for a signature: "k d" and "WH" give kW, kH, dW and dH."""
    return ", ".join(f"{prefix}{axis}: int" for prefix in prefixes.split() for axis in axes)


for _family, _axes in (("Spatial", "WH"), ("Volumetric", "TWH")):
    for _name, _prefixes in (("MaxPooling", "k d pad"), ("DilatedMaxPooling", "k d pad dilation")):
        _settings = f"indices: LongTensor, {integers(_prefixes, _axes)}, ceil_mode: flag"
        declare(
            f"{_family}{_name}_updateOutput",
            "The largest element of each window, and where it lies.",
            f"input, output, {_settings}",
            max_output,
            rank=len(_axes),
        )
        declare(
            f"{_family}{_name}_updateGradInput",
            "Passes each gradient to the largest element of its window.",
            f"input, gradOutput, gradInput, {_settings}",
            max_input_gradient,
            rank=len(_axes),
        )
    _settings = f"{integers('k d pad', _axes)}, ceil_mode: flag, count_include_pad: flag"
    declare(
        f"{_family}AveragePooling_updateOutput",
        "The mean of each window.",
        f"input, output, {_settings}",
        average_output,
        rank=len(_axes),
    )
    declare(
        f"{_family}AveragePooling_updateGradInput",
        "Spreads each gradient over its window.",
        f"input, gradOutput, gradInput, {_settings}",
        average_input_gradient,
        rank=len(_axes),
    )
