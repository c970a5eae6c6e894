"""Layers that pass on, reshape, cut, pad or reduce a tensor."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from torchlegacy.export._builder import Builder, Tensor, describe
from torchlegacy.export._errors import ExportError
from torchlegacy.export._rules import class_name, rule
from torchlegacy.export._sizes import Shape, Size, product

_BORDERS = {
    "nn.SpatialZeroPadding": "ZeroPad2d",
    "nn.SpatialReflectionPadding": "ReflectionPad2d",
    "nn.SpatialReplicationPadding": "ReplicationPad2d",
    "nn.SpatialCircularPadding": "CircularPad2d",
}


@rule("Identity PrintSize Contiguous L1Penalty TotalVariation", tables=True)
def identity(g: Builder, m: Any, x: Any) -> Any:
    return x


@rule("Copy")
def copy(g: Builder, m: Any, x: Tensor) -> Tensor:
    if m.output._kind.name not in ("Float", "Double") and not m.passesThrough:
        raise ExportError(f"it converts to a {m.output._kind.name}Tensor")
    return x if m.passesThrough else g.copy(x)


@rule("ZeroGrad")
def zero_gradient(g: Builder, m: Any, x: Tensor) -> Tensor:
    return g.view(x, g.emit("detach", x))


@rule("GradientReversal")
def reverse_gradient(g: Builder, m: Any, x: Tensor) -> Tensor:
    constant = g.emit("detach", x)
    return g.view(x, g.emit("add", constant, g.emit("mul", g.emit("sub", constant, x), m.lambda_)))


def _reshaped(g: Builder, x: Tensor, shape: Shape) -> Tensor:
    """The layer has fixed the rank, so it says nothing of the input's any more."""
    if shape == x.shape and g.guessing and x.origins - g.confirmed:
        g.prefer(x, x.rank)
    return replace(g.reshape(x, shape), origins=frozenset())


def _filled(g: Builder, x: Tensor, sizes: list[int], count: Size) -> Shape:
    """The sizes, with what is left of the count in the place of a -1."""
    rest = g.divide(count, product(size for size in sizes if size != -1), x)
    if -1 not in sizes:
        g.agree(rest, 1, x)
    return tuple(rest if size == -1 else size for size in sizes)


@rule("View")
def view(g: Builder, m: Any, x: Tensor) -> Tensor:
    sizes, leading = list(m.size), 0
    if m.numInputDims is not None:
        g.prefer(x, int(m.numInputDims) + 1)
        leading = x.rank - int(m.numInputDims)
        if leading < 0:
            raise ExportError(f"expected samples of {m.numInputDims} dimensions, got {describe(x)}")
    if -1 in sizes:
        shape = _filled(g, x, sizes, product(x.shape[leading:]))
        return _reshaped(g, x, (product(x.shape[:leading]), *shape) if leading else shape)
    batch = product([*x.shape[:leading], g.divide(product(x.shape[leading:]), product(sizes), x)])
    return _reshaped(g, x, (batch, *sizes) if leading or batch != 1 else tuple(sizes))


@rule("Reshape")
def reshape(g: Builder, m: Any, x: Tensor) -> Tensor:
    sizes, batched = list(m.size), m.batchMode
    if batched is None:
        # Where the count is unknown, so is whether it matches. Only a sample has no free size in front.
        count = product(x.shape)
        batched = x.shape[0] == 1 or (
            count != m.nelement if isinstance(count, int) else not isinstance(x.shape[0], int)
        )
        batched = batched or -1 in sizes
    shape = _filled(g, x, sizes, product(x.shape[batched:]))
    return _reshaped(g, x, (x.shape[0], *shape) if batched else shape)


@rule("Collapse")
def collapse(g: Builder, m: Any, x: Tensor) -> Tensor:
    g.prefer(x, int(m.nInputDim) + 1)
    batched = int(x.rank > m.nInputDim)
    return _reshaped(g, x, (*x.shape[:batched], product(x.shape[batched:])))


@rule("Squeeze")
def squeeze(g: Builder, m: Any, x: Tensor) -> Tensor:
    if m.dim is not None:
        dims = [g.dim(x, m.dim, m.numInputDims)]
    else:
        if m.numInputDims is not None:
            g.prefer(x, int(m.numInputDims) + 1)
        dims = list(range(x.rank - 1 == m.numInputDims, x.rank))
    for dim in reversed(dims):
        # A free first size is the batch, which stays.
        if x.rank > 1 and (g.known(x.shape[dim]) if dim else x.shape[0]) == 1:
            x = g.squeeze(x, dim)
    return x


@rule("Unsqueeze")
def unsqueeze(g: Builder, m: Any, x: Tensor) -> Tensor:
    if m.numInputDims is not None:
        g.prefer(x, int(m.numInputDims) + 1)
    dim = int(m.pos) - 1 + (0 if m.numInputDims is None else x.rank - int(m.numInputDims))
    return g.unsqueeze(x, _gap(g, x, dim))


def _gap(g: Builder, x: Tensor, dim: int) -> int:
    """Checks the place for a new dimension."""
    if dim < 0:
        raise ExportError(f"cannot insert dimension {dim + 1} into {describe(x)}")
    g.dim(x, max(dim, 1))
    return dim


@rule("Replicate")
def replicate(g: Builder, m: Any, x: Tensor) -> Tensor:
    if m.ndim is not None:
        g.prefer(x, int(m.ndim) + 1)
    dim, count = _gap(g, x, int(m.dim) - 1 + (m.ndim is not None and x.rank > m.ndim)), int(m.nfeatures)
    shape = (*x.shape[:dim], count, *x.shape[dim:])
    return g.part(x, g.emit("expand", g.unsqueeze(x, dim), shape=shape, dim=dim, count=count))


@rule("Transpose")
def transpose(g: Builder, m: Any, x: Tensor) -> Tensor:
    if m.numInputDims is not None:
        g.prefer(x, int(m.numInputDims) + 1)
    shift, x = 0 if m.numInputDims is None else x.rank - int(m.numInputDims), g.copy(x)
    for first, second, *_ in m.permutations:
        x = g.transpose(x, g.dim(x, first + shift), g.dim(x, second + shift))
    return x


@rule("Narrow")
def narrow(g: Builder, m: Any, x: Tensor) -> Tensor:
    dim, first, length = g.dim(x, m.dimension), int(m.index), int(m.length)
    if first < 0:
        # In Torch7 a negative offset means all but the last `length` slices.
        return g.slice(x, dim, 0, -length if length > 0 else first - length - 2)
    if first == 0:
        raise ExportError("the offset counts from 1, got 0")
    return g.slice(x, dim, first - 1, first - 1 + length if length >= 0 else length + 1 or None)


@rule("Select")
def select(g: Builder, m: Any, x: Tensor) -> Tensor:
    if m.index == 0:
        raise ExportError("the index counts from 1, got 0")
    return g.select(x, g.dim(x, m.dimension), int(m.index) - (m.index > 0))


@rule("Padding")
def padding(g: Builder, m: Any, x: Tensor) -> Tensor:
    if m.nInputDim is not None:
        g.prefer(x, int(m.nInputDim) + 1)
    dim = g.dim(x, m.dim + (m.nInputDim is not None and x.rank != m.nInputDim))
    pad, kept = int(m.pad), int(m.index) - 1
    if not kept or kept == x.shape[dim]:
        return g.pad(x, dim, *((0, abs(pad)) if (pad > 0) == (not kept) else (abs(pad), 0)), m.value)
    cut = -kept if pad > 0 else kept
    return g.cat([g.pad(g.slice(x, dim, 0, cut), dim, 0, abs(pad), m.value), g.slice(x, dim, cut, None)], dim)


def _cropped(g: Builder, x: Tensor, left: int, right: int, top: int, bottom: int) -> Tensor:
    for dim, before, after in (x.rank - 2, top, bottom), (x.rank - 1, left, right):
        if before > 0 or after > 0:
            x = g.slice(x, dim, max(before, 0), -after if after > 0 else None)
    return x


@rule(" ".join(_BORDERS))
def border(g: Builder, m: Any, x: Tensor) -> Tensor:
    g.require(x, 3, 4)
    sides = [int(m[f"pad_{side}"]) for side in "lrtb"]
    left, right, top, bottom = added = tuple(max(side, 0) for side in sides)
    shape = (*x.shape[:-2], g.shifted(x.shape[-2], top + bottom), g.shifted(x.shape[-1], left + right))
    y = g.emit(_BORDERS[class_name(m)], x, shape=shape, padding=added) if any(added) else g.copy(x)
    return _cropped(g, y, *[-side for side in sides])


@rule("ShaveImage")
def shave(g: Builder, m: Any, x: Tensor) -> Tensor:
    g.require(x, 3, 4)
    return _cropped(g, g.copy(x), *[int(m.size)] * 4)


@rule("Sum Mean")
def summed(g: Builder, m: Any, x: Tensor) -> Tensor:
    return g.reduce("mean" if m.sizeAverage else "sum", x, g.dim(x, m.dimension, m.nInputDims), m.squeeze is False)


@rule("Max Min")
def extremum(g: Builder, m: Any, x: Tensor) -> Tensor:
    return g.reduce("a" + m._which, x, g.dim(x, m.dimension, m.nInputDims))
