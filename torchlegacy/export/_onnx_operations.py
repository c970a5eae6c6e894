"""Each operation of the graph in ONNX's terms, as it acts in evaluation."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from torchlegacy.export._graph import Node

if TYPE_CHECKING:
    from torchlegacy.export._onnx import Writer

_END = 2**63 - 1

_SAME = {
    name.lower(): name for name in ("Add", "Sub", "Mul", "Div", "Pow", "MatMul", "Neg", "Abs", "Exp", "Log", "Sqrt")
}
_SAME |= {
    "maximum": "Max",
    "minimum": "Min",
    "ReLU": "Relu",
    "Tanh": "Tanh",
    "Sigmoid": "Sigmoid",
    "Softsign": "Softsign",
}
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "amax": "ReduceMax", "amin": "ReduceMin"}
_PADDING_MODES = {"ZeroPad2d": "constant", "ReflectionPad2d": "reflect", "ReplicationPad2d": "edge"}


def _slice(w: Writer, x: str, dim: int, start: int, stop: int = _END) -> str:
    return w("Slice", x, w.integers(start), w.integers(stop), w.integers(dim))


def _filled_like(w: Writer, x: str, value: float) -> str:
    return w("Expand", value, w("Shape", x))


def _softplus(w: Writer, x: str) -> str:
    """In a form that cannot overflow."""
    return w("Add", w("Relu", x), w("Softplus", w("Neg", w("Abs", x))))


# Functions of the writer, the options and the inputs.
_SHORT: dict[str, Callable[..., str]] = {
    "detach": lambda w, o, x: x,
    "square": lambda w, o, x: w("Mul", x, x),
    "ones_like": lambda w, o, x: _filled_like(w, x, 1),
    "Threshold": lambda w, o, x: w("Where", w("Greater", x, o.threshold), x, o.value),
    "LeakyReLU": lambda w, o, x: w("LeakyRelu", x, alpha=o.negative_slope),
    "RReLU": lambda w, o, x: w("LeakyRelu", x, alpha=(o.lower + o.upper) / 2),
    "ELU": lambda w, o, x: w("Elu", x, alpha=o.alpha),
    "Hardtanh": lambda w, o, x: w("Clip", x, o.min_val, o.max_val),
    "Hardshrink": lambda w, o, x: w("Shrink", x, lambd=o.lambd),
    "Softshrink": lambda w, o, x: w("Shrink", x, lambd=o.lambd, bias=o.lambd),
    "Tanhshrink": lambda w, o, x: w("Sub", x, w("Tanh", x)),
    "Softplus": lambda w, o, x: w("Div", _softplus(w, w("Mul", x, o.beta)), o.beta),
    "LogSigmoid": lambda w, o, x: w("Neg", _softplus(w, w("Neg", x))),
    "Softmax": lambda w, o, x: w("Softmax", x, axis=o.dim),
    "LogSoftmax": lambda w, o, x: w("LogSoftmax", x, axis=o.dim),
    "LocalResponseNorm": lambda w, o, x: w("LRN", x, size=o.size, alpha=o.alpha, beta=o.beta, bias=o.k),
    "squeeze": lambda w, o, x: w("Squeeze", x, w.integers(o.dim)),
    "unsqueeze": lambda w, o, x: w("Unsqueeze", x, w.integers(o.dim)),
    "select": lambda w, o, x: w("Gather", x, w.constant(o.index, np.int64), axis=o.dim),
    "slice": lambda w, o, x: _slice(w, x, o.dim, o.start, getattr(o, "stop", _END)),
    "index_select": lambda w, o, x, indices: w("Gather", x, indices, axis=o.dim),
    "pad": lambda w, o, x: w("Pad", x, w.integers(o.before, o.after), o.value, w.integers(o.dim)),
    "cat": lambda w, o, *parts: w("Concat", *parts, axis=o.dim),
    "index": lambda w, o, x: w("Sub", w.cast(x, np.int64), w.constant(1, np.int64)),
    "one_hot": lambda w, o, x: w("OneHot", x, w.constant(o.count, np.int64), w.constant([0, 1])),
}


def translate(w: Writer, node: Node) -> str | list[str]:
    """The name of the node's output, or those of several."""
    op, inputs = node.op, [w.name(value) for value in node.inputs]
    options, x, rank = SimpleNamespace(**node.options), inputs[0], node.reads()[0].rank
    if op in _SAME:
        return w(_SAME[op], *inputs)
    if op in _SHORT:
        return _SHORT[op](w, options, *inputs)
    if op in _REDUCTIONS:
        return w(_REDUCTIONS[op], x, w.integers(options.dim), keepdims=int(options.keepdim))
    if op.startswith("Dropout"):
        return x
    if op.startswith(("BatchNorm", "InstanceNorm")):
        return _normalisation(w, node, x)
    if op.startswith("Conv"):
        return _on_batch(w, node, x, len(options.kernel_size) + 2, _convolution)
    if op.startswith(("MaxPool", "AvgPool")):
        return _on_batch(w, node, x, len(options.kernel_size) + 2, _pooling)
    if op.endswith("Pad2d"):
        return _border(w, op, x, *options.padding)
    match op:
        case "Linear":
            return _on_batch(w, node, x, 2, lambda w, node, x: [w("Gemm", x, *_state(w, node), transB=1)])
        case "PixelShuffle":
            return _on_batch(
                w, node, x, 4, lambda w, _, x: [w("DepthToSpace", x, blocksize=options.upscale_factor, mode="CRD")]
            )
        case "PReLU":
            return w("PRelu", x, w("Reshape", *_state(w, node), w.integers(-1, *[1] * (rank - 2))))
        case "GLU":
            values, gates = w.several(2, "Split", x, axis=options.dim, num_outputs=2)
            return w("Mul", values, w("Sigmoid", gates))
        case "Embedding":
            return _embedding(w, node, x)
        case "Upsample":
            return _upsampling(w, node.options, x)
        case "reshape":
            return w("Reshape", x, _sizes(w, options.sizes, inputs[-1]))
        case "expand":
            return w("Expand", x, w.integers(*[options.count if dim == options.dim else 1 for dim in range(rank)]))
        case "transpose":
            swaps = {options.dim0: options.dim1, options.dim1: options.dim0}
            return w("Transpose", x, perm=[swaps.get(dim, dim) for dim in range(rank)])
        case "unpool":
            # ONNX's indices count through the whole tensor.
            values, places, original = (w("Reshape", tensor, w.integers(-1)) for tensor in inputs)
            return w(
                "Reshape", w("ScatterElements", _filled_like(w, original, 0), places, values), w("Shape", inputs[2])
            )
    raise NotImplementedError(op)


def _state(w: Writer, node: Node) -> list[str]:
    return [w.name(value) for value in node.state.values()]


def _on_batch(
    w: Writer, node: Node, x: str, rank: int, operation: Callable[[Writer, Node, str], list[str]]
) -> list[str]:
    """Applies an operation that takes only batches, which have this rank."""
    if node.reads()[0].rank == rank:
        return operation(w, node, x)
    return [w("Squeeze", y, w.integers(0)) for y in operation(w, node, w("Unsqueeze", x, w.integers(0)))]


def _sizes(w: Writer, sizes: list[Any], like: str) -> str:
    if not any(isinstance(size, list) for size in sizes):
        return w.integers(*sizes)
    shape = w("Shape", like)
    parts = [w("Gather", shape, w.integers(*size)) if isinstance(size, list) else w.integers(size) for size in sizes]
    return w("Concat", *parts, axis=0)


def _convolution(w: Writer, node: Node, x: str) -> list[str]:
    options = node.options
    names = {"kernel_size": "kernel_shape", "stride": "strides", "dilation": "dilations", "groups": "group"}
    attributes = {names.get(name, name): options[name] for name in (*names, "output_padding") if name in options}
    pads = options.get("padding", (0,) * len(options["kernel_size"])) * 2
    return [w(node.op[:-2], x, *_state(w, node), pads=pads, **attributes)]


def _pooling(w: Writer, node: Node, x: str) -> list[str]:
    """Runtimes disagree on `ceil_mode`, so padding at the end makes room for the last window instead."""
    options = node.options
    kernel, strides = options["kernel_size"], options["stride"]
    rank = len(kernel)
    starts, dilations = options.get("padding", (0,) * rank), options.get("dilation", (1,) * rank)
    ends = starts
    if options.get("ceil_mode"):
        axes = zip(starts, strides, kernel, dilations, strict=True)
        ends = tuple(min(pad + stride - 1, (size - 1) * gap) for pad, stride, size, gap in axes)
    window, nothing = {"kernel_shape": kernel, "strides": strides}, (0,) * rank
    if node.op.startswith("Max"):
        if "dilation" in options:
            x, starts, ends = w("Pad", x, w.integers(0, 0, *starts, 0, 0, *ends), -math.inf), nothing, nothing
        return w.several(len(node.outputs), "MaxPool", x, pads=starts + ends, dilations=dilations, **window)
    counts_padding = options.get("count_include_pad", True)
    if counts_padding and ends != starts:
        # The padding counts, but not what lies beyond it.
        x = w("Pad", x, w.integers(0, 0, *starts, 0, 0, *starts)) if any(starts) else x
        starts, ends, counts_padding = nothing, tuple(end - pad for end, pad in zip(ends, starts, strict=True)), False
    return [w("AveragePool", x, pads=starts + ends, count_include_pad=int(counts_padding), **window)]


def _border(w: Writer, op: str, x: str, left: int, right: int, top: int, bottom: int) -> str:
    if op in _PADDING_MODES:
        return w("Pad", x, w.integers(top, left, bottom, right), "", w.integers(-2, -1), mode=_PADDING_MODES[op])
    for dim, before, after in (-2, top, bottom), (-1, left, right):
        x = w("Concat", _slice(w, x, dim, -before or _END), x, _slice(w, x, dim, 0, after), axis=dim)
    return x


def _normalisation(w: Writer, node: Node, x: str) -> str:
    count, state = node.options["num_features"], _state(w, node)
    if "weight" not in node.state:
        state = [w.constant(np.ones(count)), w.constant(np.zeros(count)), *state]
    return w(node.op[:-2] + "alization", x, *state, epsilon=node.options["eps"])


def _embedding(w: Writer, node: Node, indices: str) -> str:
    rows = w("Gather", *_state(w, node), indices)
    if (limit := node.options.get("max_norm")) is None:
        return rows
    power = node.options["norm_type"]
    norms = w("Pow", w("ReduceSum", w("Pow", w("Abs", rows), power), w.integers(-1)), 1 / power)
    return w("Mul", rows, w("Div", limit, w("Max", norms, limit)))


def _upsampling(w: Writer, options: dict[str, Any], x: str) -> str:
    if "size" in options:
        target = "", w("Concat", w("Shape", x, end=2), w.integers(*options["size"]), axis=0)
    else:
        target = w.constant([1, 1, *[options["scale_factor"]] * 2]), ""
    if "mode" in options:
        return w("Resize", x, "", *target, mode="linear", coordinate_transformation_mode="align_corners")
    return w(
        "Resize", x, "", *target, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )
