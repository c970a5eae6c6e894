"""A graph as an ONNX model."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchlegacy.export._errors import ExportError, extra
from torchlegacy.export._graph import Graph, Node, Value
from torchlegacy.export._onnx_operations import translate
from torchlegacy.export._sizes import BATCH

_OPSET, _IR_VERSION = 18, 8
# Protocol buffers end at 2 GiB.
_MOST_BYTES = 2**31 - 2**24


def _numbered(stem: str, values: Sequence[Any]) -> list[str]:
    return [stem] if len(values) == 1 else [f"{stem}{k}" for k in range(1, len(values) + 1)]


class Writer:
    """Makes ONNX's nodes. All that it computes is in single precision, for which alone every runtime has kernels."""

    def __init__(self, graph: Graph) -> None:
        self._onnx, self._graph = extra("onnx"), graph
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._names: dict[Value, str] = {}
        self._serial, self._bytes, self._path = itertools.count(1), 0, ""

    def _new_name(self, stem: str) -> str:
        return f"{self._path}/{stem}_{next(self._serial)}"

    def constant(self, values: Any, dtype: Any = np.float32, stem: str = "constant") -> str:
        array, name = np.asarray(values, dtype), self._new_name(stem)
        self._bytes += array.nbytes
        if self._bytes > _MOST_BYTES:
            raise ExportError("the weights exceed the 2 GiB that an ONNX file holds; convert to .py instead")
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def several(self, count: int, op: str, *inputs: str | float, **attributes: Any) -> list[str]:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = [self._new_name(op) for _ in range(count)]
        self._nodes.append(self._onnx.helper.make_node(op, names, outputs, outputs[0], **attributes))
        return outputs

    def __call__(self, op: str, *inputs: str | float, **attributes: Any) -> str:
        """Adds a node, and returns the name of its output."""
        return self.several(1, op, *inputs, **attributes)[0]

    def cast(self, x: str, dtype: Any) -> str:
        return self("Cast", x, to=self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def name(self, value: Value | float) -> str:
        if not isinstance(value, Value):
            return self.constant(value)
        if value not in self._names:
            assert value.weight is not None
            array = value.weight.array
            self._names[value] = self.constant(
                array, np.int64 if array.dtype == np.int64 else np.float32, value.weight.name
            )
        return self._names[value]

    def _declaration(self, name: str, value: Value, dtype: Any) -> Any:
        helper = self._onnx.helper
        sizes = [size if isinstance(size, int) else "batch" if size == BATCH else None for size in value.shape]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), sizes)

    def _add(self, node: Node) -> None:
        self._path = node.path
        results = translate(self, node)
        self._names |= zip(node.outputs, [results] if isinstance(results, str) else results, strict=True)

    def model(self) -> Any:
        graph, helper = self._graph, self._onnx.helper
        integers, inputs, outputs = graph.integer_inputs(), [], []
        is_double = graph.dtype == np.float64
        for name, value in zip(_numbered("input", graph.inputs), graph.inputs, strict=True):
            inputs.append(self._declaration(name, value, np.int64 if value in integers else graph.dtype))
            self._names[value] = self.cast(name, np.float32) if is_double and value not in integers else name
        for node in graph.nodes:
            self._add(node)
        self._path = ""
        for name, value in zip(_numbered("output", graph.outputs), graph.outputs, strict=True):
            outputs.append(self._declaration(name, value, graph.dtype))
            result = self.cast(self.name(value), graph.dtype) if is_double else self.name(value)
            self._nodes.append(helper.make_node("Identity", [result], [name], name))
        return helper.make_model(
            helper.make_graph(self._nodes, "model", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="torchlegacy",
        )
