"""Modules made of modules."""

from __future__ import annotations

from typing import Any

from torchlegacy.export._builder import Builder, Tensor, describe
from torchlegacy.export._errors import ExportError
from torchlegacy.export._rules import lower, lower_child, rule
from torchlegacy.export._sizes import product


@rule("Sequential Maxout LayerNormalization SpatialLPPooling", tables=True)
def sequential(g: Builder, m: Any, x: Any) -> Any:
    for index in range(1, len(m.modules) + 1):
        x = lower_child(g, m, index, x)
    return x


@rule("Decorator DontCast NaN Profile GPU DataParallelTable", tables=True)
def first_module(g: Builder, m: Any, x: Any) -> Any:
    return lower_child(g, m, 1, x)


@rule("Inception")
def inception(g: Builder, m: Any, x: Tensor) -> Tensor:
    return g.on_images(x, lambda batch: lower_child(g, m, 1, batch))


@rule("ConcatTable", tables=True)
def branches(g: Builder, m: Any, x: Any) -> list[Any]:
    return [lower_child(g, m, index, x) for index in range(1, len(m.modules) + 1)]


@rule("Concat", tables=True)
def concat(g: Builder, m: Any, x: Any) -> Tensor:
    parts = g.tensors(branches(g, m, x))
    return g.cat(parts, g.dim(parts[0], m.dimension))


@rule("DepthConcat", tables=True)
def depth_concat(g: Builder, m: Any, x: Any) -> Tensor:
    parts = g.tensors(branches(g, m, x))
    joined = g.dim(parts[0], m.dimension)
    for dim, sizes in enumerate(zip(*[part.shape for part in parts], strict=True)):
        if dim != joined and len(set(sizes)) > 1:
            gaps = _gaps(g, sizes)
            parts = [g.pad(part, dim, gap // 2, gap - gap // 2) for part, gap in zip(parts, gaps, strict=True)]
    return g.cat(parts, joined)


def _gaps(g: Builder, sizes: Any) -> list[int]:
    """By how much each size falls short of the largest."""
    offsets = [g.offsets.get(size, (size, 0)) for size in sizes]
    known = [offset for _, offset in offsets] if len({base for base, _ in offsets}) == 1 else [*map(g.known, sizes)]
    return [max(known) - size for size in known]


def _each(g: Builder, m: Any, inputs: list[Any]) -> list[Any]:
    return [lower_child(g, m, index, x) for index, x in enumerate(inputs, 1)]


@rule("ParallelTable", tables=True)
def parallel_table(g: Builder, m: Any, x: Any) -> list[Any]:
    return _each(g, m, g.table(x, len(m.modules))[: len(m.modules)])


@rule("Parallel")
def parallel(g: Builder, m: Any, x: Tensor) -> Tensor:
    dim = g.dim(x, m.inputDimension)
    if not isinstance(x.shape[dim], int):
        g.agree(x.shape[dim], len(m.modules), x)
    if g.known(x.shape[dim]) > len(m.modules):
        raise ExportError(f"it has {len(m.modules)} modules for dimension {dim + 1} of {describe(x)}")
    parts = g.tensors(_each(g, m, g.slices(x, dim)))
    return g.cat(parts, g.dim(parts[0], m.outputDimension))


@rule("MapTable", tables=True)
def map_table(g: Builder, m: Any, x: Any) -> list[Any]:
    inputs = g.table(x)
    if m.shared:
        return [lower(g, m.module, item, "module") for item in inputs]
    m._extend(len(inputs))
    return _each(g, m, inputs)


@rule("Bottle")
def bottle(g: Builder, m: Any, x: Tensor) -> Any:
    g.prefer(x, int(m.nInputDim) + 1)
    leading = x.shape[: x.rank - int(m.nInputDim) + 1]
    if x.rank <= m.nInputDim:
        return lower_child(g, m, 1, x)
    y = g.tensor(lower_child(g, m, 1, g.reshape(x, (product(leading), *x.shape[len(leading) :]))))
    return g.reshape(y, (*leading[:-1], g.divide(y.shape[0], product(leading[:-1]), y), *y.shape[1:]), x)


@rule("WeightNorm", tables=True)
def weight_norm(g: Builder, m: Any, x: Any) -> Any:
    direction = g.weight(g.array(m, "v"), "direction")
    length = g.weight(g.array(m, "g").reshape(-1, 1), "length")
    norm = g.emit("sqrt", g.emit("add", g.reduce("sum", g.emit("square", direction), 1, keep=True), 1e-4))
    weight = g.emit("mul", direction, g.emit("div", length, norm))
    # The rows of `v` are the slices of the weight along `outputDim`.
    sizes, last = list(g.array(m.modules[1], "weight").shape), int(m.outputDim) - 1
    weight = g.reshape(weight, (sizes.pop(last), *sizes))
    for dim in range(last):
        weight = g.transpose(weight, dim, dim + 1)
    g.computed_weights[id(m.modules[1])] = weight
    y = lower_child(g, m, 1, x)
    if id(m.modules[1]) in g.computed_weights:
        raise ExportError("only the weight of a Linear or of a convolution can be normalised")
    return y


@rule("gModule", tables=True)
def graph(g: Builder, m: Any, x: Any) -> Any:
    count = int(m.nInputs or len(m.innode.children))
    # What has reached each node so far, by the position of its input.
    arrived = {id(m.innode.data): dict(enumerate(g.table(x, count) if count > 1 else [x], 1))}
    indices = {id(module): index for index, module in enumerate(m.modules, 1)}

    def input_of(data: Any) -> Any:
        items = [item for _, item in sorted(arrived.get(id(data), {}).items())]
        return items[0] if len(items) == 1 else items

    for node in m.forwardnodes:
        data = node.data
        value = input_of(data)
        if data.selectindex:
            value = g.table(value, int(data.selectindex))[int(data.selectindex) - 1]
        elif data.module is not None:
            value = lower(g, data.module, value, f"modules[{indices.get(id(data.module), 0)}]")
        elif data.nSplitOutputs:
            value = g.table(value, int(data.nSplitOutputs))
        for child in node.children:
            arrived.setdefault(id(child.data), {})[child.data.mapindex[data]] = value
    return input_of(m.outnode.data)
