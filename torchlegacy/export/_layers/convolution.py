"""Linear maps and convolutions."""

from __future__ import annotations

from typing import Any

import numpy as np

from torchlegacy.export._builder import Builder, Tensor
from torchlegacy.export._errors import ExportError
from torchlegacy.export._rules import class_name, rule
from torchlegacy.export._sizes import product, replaced

Numbers = tuple[int, ...]


def per_axis(m: Any, prefix: str, default: int | None = None) -> Numbers:
    """Fields such as kH and kW, in the order of the input's dimensions."""
    axes = "THW" if "Volumetric" in class_name(m) else "HW"
    values: list[Any] = [default if m[prefix + axis] is None else m[prefix + axis] for axis in axes]
    return tuple(map(int, values))


def unless(values: Numbers, default: int) -> Numbers | None:
    """An option is left out where it has PyTorch's default."""
    return None if set(values) == {default} else values


@rule("Linear")
def linear(g: Builder, m: Any, x: Tensor) -> Tensor:
    g.require(x, 1, 2)
    rows, columns = g.array(m, "weight").shape
    g.agree(x.shape[-1], columns, x)
    state = {"weight": g.kernel(m, rows, columns), "bias": g.field(m, "bias", rows) or False}
    return g.emit("Linear", x, shape=(*x.shape[:-1], rows), in_features=columns, out_features=rows, **state)


def _convolve(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Numbers,
    padding: Numbers = (),
    dilation: Numbers = (),
    groups: int = 1,
    adjustment: Numbers | None = None,
) -> Tensor:
    """With an adjustment, the convolution is transposed."""
    first, second, *kernel = map(g.known, weight.shape)
    rank, transposed = len(kernel), adjustment is not None
    padding, dilation = padding or (0,) * rank, dilation or (1,) * rank
    planes_in, planes_out = (first, second * groups) if transposed else (second * groups, first)
    if min(*stride, *dilation) < 1 or min(padding) < 0:
        raise ExportError("expected a positive stride and dilation, and no negative padding")
    g.require(x, rank + 1, rank + 2)
    g.agree(x.shape[-rank - 1], planes_in, x)
    sizes = []
    for axis, size in enumerate(x.shape[-rank:]):
        overhang = (kernel[axis] - 1) * dilation[axis] + 1 - 2 * padding[axis] - stride[axis]
        if adjustment is None:
            sizes.append(g.shifted(size, -overhang, stride[axis]))
        else:
            sizes.append(g.shifted(product([size, stride[axis]]), overhang + adjustment[axis]))
    return g.emit(
        f"Conv{'Transpose' * transposed}{rank}d",
        x,
        shape=(*x.shape[: -rank - 1], planes_out, *sizes),
        in_channels=planes_in,
        out_channels=planes_out,
        kernel_size=tuple(kernel),
        stride=unless(stride, 1),
        padding=unless(padding, 0),
        output_padding=unless(adjustment or (0,), 0),
        dilation=unless(dilation, 1),
        groups=None if groups == 1 else groups,
        weight=weight,
        bias=bias or False,
    )


def _padding(m: Any) -> Numbers:
    return per_axis(m, "pad", 0) if m.padding is None else (int(m.padding),) * 2


@rule("SpatialConvolution SpatialConvolutionMM SpatialDilatedConvolution")
@rule("VolumetricConvolution VolumetricDilatedConvolution")
@rule("cudnn.SpatialConvolution cudnn.SpatialDilatedConvolution cudnn.VolumetricConvolution")
def convolution(g: Builder, m: Any, x: Tensor) -> Tensor:
    planes = int(m.nOutputPlane)
    weight, bias = g.kernel(m, planes, -1, *per_axis(m, "k")), g.field(m, "bias", planes)
    return _convolve(
        g, x, weight, bias, per_axis(m, "d", 1), _padding(m), per_axis(m, "dilation", 1), int(m.groups or 1)
    )


@rule("SpatialFullConvolution VolumetricFullConvolution")
@rule("cudnn.SpatialFullConvolution cudnn.VolumetricFullConvolution")
def full_convolution(g: Builder, m: Any, x: Tensor) -> Tensor:
    m._settings()  # Brings the fields of an early version up to date.
    weight, bias = g.kernel(m, int(m.nInputPlane), -1, *per_axis(m, "k")), g.field(m, "bias", int(m.nOutputPlane))
    stride, groups = per_axis(m, "d", 1), int(m.groups or 1)
    return _convolve(g, x, weight, bias, stride, _padding(m), groups=groups, adjustment=per_axis(m, "adj", 0))


@rule("TemporalConvolution cudnn.TemporalConvolution")
def temporal_convolution(g: Builder, m: Any, x: Tensor) -> Tensor:
    g.require(x, 2, 3)
    features, last = int(m.outputFrameSize), x.rank - 1
    weight = g.weight(g.array(m, "weight").reshape(features, -1, int(m.inputFrameSize)).swapaxes(1, 2), "weight")
    stride, padding = (m.dH, m.padH) if class_name(m).startswith("cudnn") else (m.dW, 0)
    bias = g.field(m, "bias", features)
    y = _convolve(g, g.transpose(x, last - 1, last), weight, bias, (int(stride),), (int(padding),))
    return g.transpose(y, last - 1, last)


@rule("SpatialConvolutionMap SpatialFullConvolutionMap")
def mapped_convolution(g: Builder, m: Any, x: Tensor) -> Tensor:
    """Each connection is convolved by itself, and a fixed 1x1 convolution sums those of each output plane."""
    g.require(x, 3, 4)
    sources, targets = g.array(m, "connTable").astype(np.int64).T - 1
    dim, count, planes = x.rank - 3, len(sources), int(m.nOutputPlane)
    if isinstance(size := x.shape[dim], int) and size < m.nInputPlane:
        g.agree(size, int(m.nInputPlane), x)
    if min(sources.min(), targets.min()) < 0 or sources.max() >= m.nInputPlane:
        raise ExportError("its table of connections names planes that it does not have")
    chosen = g.weight(sources, "planes", trainable=False)
    x = g.emit("index_select", x, chosen, shape=replaced(x.shape, dim, count), dim=dim)
    weight, adjustment = g.kernel(m, count, 1, *per_axis(m, "k")), (0, 0) if "Full" in class_name(m) else None
    x = _convolve(g, x, weight, None, per_axis(m, "d", 1), groups=count, adjustment=adjustment)
    sums = np.zeros((planes, count, 1, 1), g.dtype)
    sums[targets, np.arange(count)] = 1
    return _convolve(g, x, g.weight(sums, "sums", trainable=False), g.field(m, "bias", planes), (1, 1))
