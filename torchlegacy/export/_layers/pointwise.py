"""Layers that treat each element by itself: transfer functions, scaling and dropout; and those that take indices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from torchlegacy._base.semantics import is_true
from torchlegacy.export._builder import Builder, Tensor, describe
from torchlegacy.export._errors import ExportError
from torchlegacy.export._rules import class_name, rule
from torchlegacy.export._sizes import product, replaced

# The operation for each class, and the fields from which its options come.
_TRANSFERS: dict[str, tuple[str, dict[str, str]]] = {
    "Tanh cudnn.Tanh": ("Tanh", {}),
    "Sigmoid cudnn.Sigmoid": ("Sigmoid", {}),
    "LogSigmoid": ("LogSigmoid", {}),
    "SoftSign": ("Softsign", {}),
    "TanhShrink": ("Tanhshrink", {}),
    "Abs": ("abs", {}),
    "Square": ("square", {}),
    "Sqrt": ("sqrt", {}),
    "Exp": ("exp", {}),
    "Log": ("log", {}),
    "ELU": ("ELU", {"alpha": "alpha"}),
    "LeakyReLU": ("LeakyReLU", {"negative_slope": "negval"}),
    "RReLU": ("RReLU", {"lower": "lower", "upper": "upper"}),
    "HardTanh Clamp ReLU6 cudnn.ClippedReLU": ("Hardtanh", {"min_val": "min_val", "max_val": "max_val"}),
    "SoftPlus": ("Softplus", {"beta": "beta", "threshold": "threshold"}),
    "HardShrink": ("Hardshrink", {"lambd": "lambda"}),
    "SoftShrink": ("Softshrink", {"lambd": "lambda"}),
}


def _stored(g: Builder, m: Any, x: Tensor, result: Tensor) -> Tensor:
    return g.overwrite(x, result) if m["inplace"] else result


def _transfer(op: str, fields: dict[str, str]) -> Callable[[Builder, Any, Tensor], Tensor]:
    def describe_layer(g: Builder, m: Any, x: Tensor) -> Tensor:
        options: dict[str, Any] = {name: float(m[source]) for name, source in fields.items()}
        y = g.emit(op, x, **options)
        # cudnn's Tanh and Sigmoid leave their input alone, whatever their field says.
        return y if op in ("Tanh", "Sigmoid") else _stored(g, m, x, y)

    return describe_layer


for _names, (_op, _fields) in _TRANSFERS.items():
    rule(_names)(_transfer(_op, _fields))


@rule("Threshold ReLU cudnn.ReLU")
def threshold(g: Builder, m: Any, x: Tensor) -> Tensor:
    limit, value = float(m.threshold), float(m.val)
    y = g.emit("Threshold", x, threshold=limit, value=value) if limit or value else g.emit("ReLU", x)
    return _stored(g, m, x, y)


@rule("CReLU")
def both_signs(g: Builder, m: Any, x: Tensor) -> Tensor:
    return g.emit("ReLU", g.cat([x, g.emit("neg", x)], g.dim(x, 1, m.nInputDims)))


@rule("PReLU")
def parametric(g: Builder, m: Any, x: Tensor) -> Tensor:
    planes = int(m.nOutputPlane)
    sample = False
    if planes:
        g.dim(x, 1)
        sample = x.rank == 1 or (x.rank == 3 and x.shape[1] != planes)
        g.agree(x.shape[not sample], planes, x)
    y = g.emit("PReLU", g.unsqueeze(x, 0) if sample else x, num_parameters=planes or 1, weight=g.field(m, "weight"))
    return g.squeeze(y, 0) if sample else y


@rule("GatedLinearUnit")
def gated(g: Builder, m: Any, x: Tensor) -> Tensor:
    dim = g.dim(x, m.dim or -1)
    return g.emit("GLU", x, shape=replaced(x.shape, dim, g.divide(x.shape[dim], 2, x)), dim=dim)


@rule("SoftMax SpatialSoftMax SoftMin LogSoftMax SpatialLogSoftMax")
@rule("cudnn.SpatialSoftMax cudnn.SpatialLogSoftMax")
def softmax(g: Builder, m: Any, x: Tensor) -> Tensor:
    name = class_name(m)
    g.require(x, *((1, 2, 3, 4) if "Spatial" in name else (1, 3, 4, 2)))
    op = "LogSoftmax" if "Log" in name else "Softmax"
    return g.emit(op, g.emit("neg", x) if name == "nn.SoftMin" else x, dim=1 - x.rank % 2)


@rule("cudnn.SoftMax cudnn.LogSoftMax")
def softmax_of_samples(g: Builder, m: Any, x: Tensor) -> Tensor:
    g.require(x, 1, 3, 4, 2)
    batched = 1 - x.rank % 2
    rows = g.reshape(x, (*x.shape[:batched], product(x.shape[batched:])))
    return g.reshape(g.emit("LogSoftmax" if "Log" in class_name(m) else "Softmax", rows, dim=batched), x.shape, x)


@rule("cudnn.VolumetricSoftMax cudnn.VolumetricLogSoftMax")
def softmax_of_voxels(g: Builder, m: Any, x: Tensor) -> Tensor:
    g.require(x, 4, 5)
    return g.emit("LogSoftmax" if "Log" in class_name(m) else "Softmax", x, dim=x.rank - 4)


@rule("Power")
def power(g: Builder, m: Any, x: Tensor) -> Tensor:
    return g.emit("pow", x, m.pow)


@rule("MulConstant")
def times_constant(g: Builder, m: Any, x: Tensor) -> Tensor:
    return _stored(g, m, x, g.emit("mul", x, m.constant_scalar))


@rule("AddConstant")
def plus_constant(g: Builder, m: Any, x: Tensor) -> Tensor:
    term = m.constant_scalar
    if not isinstance(term, int | float):
        g.require(x, 1, 2)
        term = g.weight(g.array(m, "constant_scalar").reshape(-1), "constant", trainable=False)
        g.agree(x.shape[-1], term.shape[0], x)
    return _stored(g, m, x, g.emit("add", x, term))


def _spread(g: Builder, array: np.ndarray[Any, Any], name: str, x: Tensor, expands: bool) -> Tensor:
    """A parameter in the shape in which broadcasting spreads it over x as Torch7 does."""
    if array.size == 1:
        return g.weight(array.reshape(1), name)
    parameter = g.weight(array, name)
    g.prefer(x, array.ndim + (not expands or array.shape[0] > 1))
    if product(x.shape) == array.size:
        return g.reshape(parameter, x.shape)
    if expands and array.ndim == x.rank:
        for size, own in zip(x.shape, array.shape, strict=True):
            g.agree(size, size if own == 1 else own, x)
        return parameter
    if x.rank == 1:
        raise ExportError(f"its {name} of {describe(parameter)} does not fit an input of {describe(x)}")
    if array.ndim == x.rank - 1 and not isinstance(product(x.shape[1:]), int):
        for size, own in zip(x.shape[1:], array.shape, strict=True):
            g.agree(size, own, x)
        return parameter
    g.agree(g.known(product(x.shape[1:])), array.size, x)
    return g.reshape(parameter, x.shape[1:])


@rule("Add CAdd")
def shift(g: Builder, m: Any, x: Tensor) -> Tensor:
    return g.emit("add", x, _spread(g, g.array(m, "bias"), "bias", x, class_name(m) == "nn.CAdd"))


@rule("Mul CMul")
def scale(g: Builder, m: Any, x: Tensor) -> Tensor:
    return g.emit("mul", x, _spread(g, g.array(m, "weight"), "scale", x, True))


@rule("Dropout SpatialDropout VolumetricDropout")
def dropout(g: Builder, m: Any, x: Tensor) -> Tensor:
    if m.stochastic_inference:
        raise ExportError("with stochastic inference its output is random")
    plane_rank = m["_plane_dims"]
    if plane_rank:
        g.require(x, plane_rank + 1, plane_rank + 2)
    wrapped = bool(plane_rank) and x.rank == plane_rank + 1
    op = f"Dropout{plane_rank}d" if plane_rank else "Dropout"
    y = g.emit(op, g.unsqueeze(x, 0) if wrapped else x, p=float(m.p))
    y = g.squeeze(y, 0) if wrapped else y
    # The first version, and that for planes, scale down in evaluation and not up in training.
    return _stored(g, m, x, y if m["v2"] or not m.p else g.emit("mul", y, 1 - m.p))


def _indices(g: Builder, x: Tensor, limit: int) -> Tensor:
    return g.emit("index", x, limit=limit)


@rule("LookupTable")
def lookup(g: Builder, m: Any, x: Tensor) -> Tensor:
    if x.rank > 2:
        g.require(x, 1, 2)
    rows, width = g.array(m, "weight").shape
    limited = is_true(m.maxNorm)
    return g.emit(
        "Embedding",
        _indices(g, x, rows),
        shape=(*x.shape, width),
        num_embeddings=rows,
        embedding_dim=width,
        padding_idx=int(m.paddingValue) - 1 if 1 <= (m.paddingValue or 0) <= rows else None,
        max_norm=float(m.maxNorm) if limited else None,
        norm_type=float(m.normType or 2) if limited else None,
        scale_grad_by_freq=bool(m.shouldScaleGradByFreq) or None,
        weight=g.field(m, "weight"),
    )


@rule("OneHot")
def one_hot(g: Builder, m: Any, x: Tensor) -> Tensor:
    count = int(m.outputSize)
    return g.emit("one_hot", _indices(g, x, count), shape=(*x.shape, count), count=count)
