"""The operations that the sweep times, and the operands that they get."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import torchlegacy
from torchlegacy import torch

DTYPES = {"Float": "f4", "Double": "f8", "Long": "i8", "Int": "i4", "Short": "i2", "Byte": "u1"}
REAL = ("Float", "Double")
LAYOUTS = ("transposed", "narrowed", "strided")
SHAPES = ("tall", "wide", "vector")
ORDERS = ("sorted", "reversed", "constant", "organ-pipe", "few-valued")
POOL = 1 << 20


@dataclass(frozen=True)
class Operation:
    """The last line of the code is timed.

    `x` is a matrix of m rows and n columns in the case's layout. `y` and the result `r` are contiguous and of that
    shape, `v` and `i` are empty results for values and indices, and `mask` has half of its elements set.
    """

    family: str
    name: str
    ours: str
    numpy: str = ""
    types: tuple[str, ...] = tuple(DTYPES)
    #: The work grows as the number of elements to this power.
    power: float = 1


class Case(NamedTuple):
    count: int  # type: ignore[assignment]
    type: str = "Float"
    #: One of LAYOUTS, SHAPES or ORDERS. Without, x is contiguous, random, and nearly square with odd sides.
    variant: str = ""

    @property
    def shape(self) -> tuple[int, int]:
        side = math.isqrt(self.count)
        rows = {"tall": self.count // 3, "wide": 3, "vector": 1}.get(self.variant, side | 1)
        return (1, self.count) if self.variant in ORDERS else (rows, self.count // rows | 1)

    def __str__(self) -> str:
        return f"{self.variant} {self.type} {'x'.join(map(str, self.shape))}".strip()


@functools.cache
def _pool(dtype: str) -> Any:
    """Positive numbers, which suit every function."""
    rng = np.random.default_rng(0)
    if dtype.startswith("f"):
        return rng.uniform(0.01, 1, POOL).astype(dtype)
    return rng.integers(1, min(np.iinfo(dtype).max, 2**30), POOL).astype(dtype)


def _matrix(shape: tuple[int, int], dtype: str, start: int = 0) -> Any:
    pool = _pool(dtype)[start:]
    return torch.from_numpy(np.resize(pool[: math.prod(shape)], shape)).clone()


def _x(case: Case) -> Any:
    (m, n), dtype = case.shape, DTYPES[case.type]
    if case.variant == "transposed":
        return _matrix((n, m), dtype).t()
    if case.variant == "narrowed":
        return _matrix((m, n + 5), dtype).narrow(2, 2, n)
    if case.variant == "strided":
        return _matrix((m, 2 * n), dtype).view(m, n, 2).select(3, 1)
    if case.variant in ORDERS:
        ramp = np.arange(n)
        orders = (ramp, ramp[::-1], ramp * 0, np.minimum(ramp, ramp[::-1]), np.resize(_pool("u1") % 5, n))
        return torch.from_numpy(orders[ORDERS.index(case.variant)].astype(dtype)[None])
    return _matrix((m, n), dtype)


def operands(case: Case) -> tuple[dict[str, Any], dict[str, Any]]:
    """The names for our code and for NumPy's, on the same memory."""
    (m, n), x = case.shape, _x(case)
    y = _matrix((m, n), DTYPES[case.type], start=7)
    tensors = {"x": x, "y": y, "r": y.clone(), "mask": x.gt(y)}
    ours = {"torch": torch, "nn": torchlegacy.nn, "v": x.new(), "i": torch.LongTensor(), "m": m, "n": n, **tensors}
    arrays = {name: np.asarray(tensor) for name, tensor in tensors.items()}
    return ours, {**arrays, "np": np, "m": m, "n": n, "mask": arrays["mask"].view(bool), "g": np.random.default_rng(0)}


def _along(family: str, name: str, ours: str, numpy: str = "", **options: Any) -> list[Operation]:
    """One operation for each dimension, which is {d} to us and {a} to NumPy, and whose size is {size}."""
    return [
        Operation(family, f"{name} {word}", ours.format(d=d, size=size), numpy.format(a=d - 1, size=size), **options)
        for d, word, size in ((2, "rows", "n"), (1, "columns", "m"))
    ]


def _maths(name: str, numpy: str = "") -> Operation:
    return Operation("maths", name, f"torch.{name}(r, x)", f"np.{numpy or name}(x, out=r)", REAL)


def _layer(name: str, layer: str, given: str = "x") -> Operation:
    setup = f"layer, x = nn.{layer}.type(x.type()), {given}\ng = layer.forward(x).clone()"
    return Operation("nn", name, f"{setup}\nlayer.forward(x); layer.backward(x, g)", types=REAL)


SOME = "k = torch.LongTensor({size}).random({size})\n", "k = g.integers({size}, size={size})\n"
EACH = "k = torch.LongTensor(m, n).random({size})\n", "k = g.integers({size}, size=(m, n))\n"
PLANES = "x.unfold(1, max(m // 8, 1), max(m // 8, 1)).transpose(2, 3)"

OPERATIONS = [
    Operation("elementwise", "copy", "r.copy(x)", "np.copyto(r, x)"),
    Operation("elementwise", "fill", "x.fill(1)", "x.fill(1)"),
    Operation("elementwise", "convert", "r = r.int()\nr.copy(x)", "r = r.astype('i4')\nr[...] = x"),
    Operation("elementwise", "add", "torch.add(r, x, y)", "np.add(x, y, out=r)"),
    Operation("elementwise", "add in place", "y.zero()\nx.add(y)", "np.add(x, y, out=x)"),
    Operation("elementwise", "add, new result", "x + y", "x + y"),
    Operation("elementwise", "add row", "e = y[[1],].expandAs(x)\nr.add(x, e)", "e = y[:1]\nnp.add(x, e, out=r)"),
    Operation("elementwise", "add column", "e = y[:, [1]].expandAs(x)\nr.add(x, e)", "e = y[:, :1]\nnp.add(x, e, r)"),
    Operation("elementwise", "mul", "torch.mul(r, x, 3)", "np.multiply(x, 3, out=r)"),
    Operation(
        "elementwise",
        "div",
        "torch.div(r, x, 3)",
        "f = np.divide if x.dtype.kind == 'f' else np.floor_divide\nf(x, 3, r)",
    ),
    Operation("elementwise", "fmod", "torch.cfmod(r, x, y)", "np.fmod(x, y, out=r)"),
    Operation("elementwise", "clamp", "torch.clamp(r, x, 0, 9)", "np.clip(x, 0, 9, out=r)"),
    Operation("elementwise", "cmax", "torch.cmax(r, x, y)", "np.maximum(x, y, out=r)"),
    Operation("elementwise", "lt", "torch.lt(mask, x, y)", "np.less(x, y, out=mask)"),
    *map(_maths, ("exp", "log", "sqrt", "sin", "tan", "tanh", "floor", "round")),
    _maths("atan", "arctan"),
    _maths("asin", "arcsin"),
    Operation("maths", "pow", "torch.pow(r, x, 1.7)", "np.power(x, 1.7, out=r)", REAL),
    Operation("maths", "cpow", "torch.cpow(r, x, y)", "np.power(x, y, out=r)", REAL),
    Operation("reduce", "sum", "x.sum()", "x.sum()"),
    Operation("reduce", "max", "x.max()", "x.max()"),
    Operation("reduce", "std", "x.std()", "x.std()", REAL),
    Operation("reduce", "norm 3", "x.norm(3)", "(abs(x) ** 3).sum()", REAL),
    Operation("reduce", "dot", "x.dot(y)", "np.vdot(x, y)"),
    Operation("reduce", "equal", "y.copy(x)\nx.equal(y)", "np.array_equal(x, y)"),
    Operation("reduce", "histc", "torch.histc(v, x, 100)", "np.histogram(x, 100)", REAL),
    *_along("reduce", "sum", "torch.sum(v, x, {d})", "x.sum({a})"),
    *_along("reduce", "prod", "x.fill(1)\ntorch.prod(v, x, {d})", "x.prod({a})"),
    *_along("reduce", "max", "torch.max(v, i, x, {d})", "x.argmax({a})"),
    *_along("reduce", "std", "torch.std(v, x, {d})", "x.std({a})", types=REAL),
    *_along("scan", "cumsum", "torch.cumsum(r, x, {d})", "np.cumsum(x, {a}, x.dtype, r)"),
    *_along("scan", "cumprod", "x.fill(1)\ntorch.cumprod(r, x, {d})", "np.cumprod(x, {a}, x.dtype, r)"),
    *_along("sort", "sort", "torch.sort(v, i, x, {d})", "x.argsort({a})", power=1.1),
    Operation("sort", "sort descending", "torch.sort(v, i, x, 2, True)", power=1.1),
    *_along(
        "sort", "topk", "torch.topk(v, i, x, min({size}, 5), {d}, True, True)", "x.argpartition(-min({size}, 5), {a})"
    ),
    *_along("sort", "median", "torch.median(v, i, x, {d})", "x.argpartition({size} // 2, {a})"),
    *_along("index", "index", SOME[0] + "r.index(x, {d}, k)", SOME[1] + "x.take(k, {a}, r, 'clip')"),
    *_along("index", "indexAdd", SOME[0] + "r.indexAdd({d}, k, x)"),
    *_along("index", "gather", EACH[0] + "r.gather(x, {d}, k)", EACH[1] + "np.take_along_axis(x, k, {a})"),
    *_along("index", "scatter", EACH[0] + "r.scatter({d}, k, x)", EACH[1] + "np.put_along_axis(r, k, x, {a})"),
    *_along(
        "index", "cat", "torch.cat(v, x, y, {d})", "c = np.concatenate((x, y), {a})\nnp.concatenate((x, y), {a}, c)"
    ),
    Operation("index", "repeatTensor", "torch.repeatTensor(v, x, 1, 2)", "np.tile(x, (1, 2))"),
    Operation("mask", "maskedSelect", "v.maskedSelect(x, mask)", "x[mask]"),
    Operation("mask", "maskedFill", "x.maskedFill(mask, 1)", "np.putmask(x, mask, 1)"),
    Operation("mask", "maskedCopy", "x.maskedCopy(mask, y)", "s = y[mask]\nx[mask] = s"),
    Operation("mask", "nonzero", "x.maskedFill(mask, 0)\ntorch.nonzero(i, x)", "x.nonzero()"),
    Operation("random", "uniform", "x.uniform()", "g.random(out=r, dtype=r.dtype)", REAL),
    Operation("random", "normal", "x.normal()", "g.standard_normal(out=r, dtype=r.dtype)", REAL),
    Operation("random", "bernoulli", "x.bernoulli(0.3)", "np.less(g.random((m, n)), 0.3, out=mask)"),
    Operation("random", "random", "x.random(100)", "g.integers(100, size=(m, n))"),
    Operation("product", "mv", "u = y[1]\nv.resize(m).mv(x, u)", "u = y[0]\nx @ u"),
    Operation("product", "ger", "a, b = x.select(2, 1), y[1]\nr.addr(a, b)", "np.outer(x[:, 0], y[0], r)"),
    Operation(
        "product",
        "mm",
        "a, b = (x, y.t()) if m < n else (x.t(), y)\nv.resize(min(m, n), min(m, n))\nv.mm(a, b)",
        "a, b = (x, y.T) if m < n else (x.T, y)\na @ b",
        REAL,
        power=1.5,
    ),
    _layer("ReLU", "ReLU()"),
    _layer("Dropout", "Dropout()"),
    _layer("LogSoftMax", "LogSoftMax()"),
    _layer("BatchNormalization", "BatchNormalization(n)", "x if m > 1 else x.expand(2, n)"),
    _layer("Linear", "Linear(n, 16)"),
    _layer("SpatialMaxPooling", "SpatialMaxPooling(2, 2, 2, 2, 1, 1)", PLANES),
    _layer("SpatialConvolution", "SpatialConvolution(m // max(m // 8, 1), 8, 3, 3, 1, 1, 1, 1)", PLANES),
]
