"""A graph as the source of a PyTorch module, and that module's `state_dict`.

Only numbers from the model reach the source. Every name in it is made here.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from typing import Any

import numpy as np

from torchlegacy.export._graph import Graph, Node, Value
from torchlegacy.export._sizes import shape_text

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "matmul": "@"}
# `x` is the first input, `y` and `z` are the next, and the other names are options.
_EXPRESSIONS = {
    "neg": "-{x}",
    "detach": "{x}.detach()",
    "index": "{x}.long() - 1",
    "one_hot": "F.one_hot({x}, {count}).to(torch.{dtype})",
    "index_select": "{x}.index_select({dim}, {y})",
    "squeeze": "{x}.squeeze({dim})",
    "unsqueeze": "{x}.unsqueeze({dim})",
    "transpose": "{x}.transpose({dim0}, {dim1})",
    "unpool": "F.max_unpool2d({x}, {y}, {kernel_size}, {stride}, output_size={z}.shape[-2:])",
}
_SHORT_NAMES = {"Linear": "fc", "BatchNorm": "bn", "InstanceNorm": "norm", "LocalResponseNorm": "lrn"}
_SHORT_NAMES |= {"ConvTranspose": "deconv", "MaxPool": "pool", "AvgPool": "pool"}
# The options that a constructor takes without their names; a function takes none of them.
_POSITIONAL = (
    "in_features",
    "out_features",
    "in_channels",
    "out_channels",
    "num_features",
    "num_embeddings",
    "embedding_dim",
)
_WIDTH = 120

_HEAD = '''\
"""A Torch7 model, converted to PyTorch. `load()` returns it with its weights."""

from pathlib import Path

import torch
{functional}from torch import nn


class Model(nn.Module):
    """Takes {input}, and returns {output}."""

    def __init__(self):
        super().__init__()
'''
_TAIL = '''

def load(weights=None):
    """The model in evaluation mode, by default with the weights from the .safetensors file beside this one."""
    from safetensors.torch import load_file

    model = Model()
    model.load_state_dict(load_file(weights or Path(__file__).with_suffix(".safetensors")))
    return model.eval()
'''


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return _literal(value[0]) if len(set(value)) == 1 else f"({', '.join(map(_literal, value))})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _nested(values: Any, text: Any) -> str:
    if not isinstance(values, list):
        return str(text(values))
    return f"({', '.join(_nested(item, text) for item in values)}{',' * (len(values) == 1)})"


def _keywords(options: dict[str, Any]) -> list[str]:
    return [f"{name}={_literal(value)}" for name, value in options.items()]


class Source:
    """`text` defines the class `Model` and the function `load`. `state` has the arrays that `Model` needs."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.dtype = graph, graph.dtype
        self.state: dict[str, np.ndarray[Any, Any]] = {}
        #: Whether each layer's Torch7 module was in training.
        self.training: dict[str, bool] = {}
        self._definitions: list[str] = []
        self._ties: list[str] = []
        self._counts: Counter[str] = Counter()
        self._layers: dict[Any, str] = {}
        self._attributes: dict[Value, str] = {}
        self._variables: dict[Value, str] = {}
        forward = self._forward()
        conversion = ["self.double()"] if graph.dtype == np.float64 else []
        body = "".join(f"        {line}\n" for line in (*self._definitions, *conversion, *self._ties))
        head = _HEAD.format(
            functional="import torch.nn.functional as F\n" * ("F." in forward),
            input=" and ".join("a tensor" if x in graph.any_rank else shape_text(x.shape) for x in graph.inputs),
            output=_nested(graph.output, lambda y: "a tensor" if graph.any_rank else shape_text(y.shape)),
        )
        self.text = f"{head}{body}\n{forward}{_TAIL}"

    def _new_name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"

    def _hold(self, key: str, value: Value) -> None:
        assert value.weight is not None
        array = value.weight.array
        self.state[key] = np.ascontiguousarray(array, np.int64 if array.dtype == np.int64 else self.dtype)
        if value in self._attributes:
            self._ties.append(f"self.{key} = {self._attributes[value]}")
        self._attributes.setdefault(value, f"self.{key}")

    def _layer(self, node: Node) -> str:
        """The attribute for a layer. Modules that share all their state become one."""
        key = node.op, *node.options.items(), *node.state.items(), None if node.state else node
        if key not in self._layers:
            stem = re.sub(r"\dd$", "", node.op)
            name = self._layers[key] = self._new_name(_SHORT_NAMES.get(stem, "pad" if "Pad" in stem else stem.lower()))
            options = dict(node.options)
            arguments = [_literal(options.pop(option)) for option in _POSITIONAL if option in options]
            line = f"self.{name} = nn.{node.op}({', '.join(arguments + _keywords(options))})"
            commented = f"{line}  # {node.path}"
            self._definitions.append(commented if node.path and len(commented) <= _WIDTH - 8 else line)
            self.training[name] = node.training
            for field, value in node.state.items():
                self._hold(f"{name}.{field}", value)
                if value.weight and not value.weight.trainable and not field.startswith("running"):
                    self._definitions.append(f"self.{name}.{field}.requires_grad_(False)")
            if stem == "BatchNorm":
                self.state[f"{name}.num_batches_tracked"] = np.zeros((), np.int64)
        return f"self.{self._layers[key]}"

    def _operand(self, value: Value | float) -> str:
        if not isinstance(value, Value):
            return _literal(value)
        if value.weight is None:
            return self._variables[value]
        if value not in self._attributes:
            name = self._new_name(value.weight.name)
            self._hold(name, value)
            dtype = ", dtype=torch.long" if value.weight.array.dtype == np.int64 else ""
            zeros = f"torch.zeros({', '.join(map(str, value.shape))}{dtype})"
            parameter, buffer = f"self.{name} = nn.Parameter({zeros})", f'self.register_buffer("{name}", {zeros})'
            self._definitions.append(parameter if value.weight.trainable else buffer)
        return self._attributes[value]

    def _functional(self, node: Node, x: str) -> str:
        """A linear map whose weight is computed."""
        function = node.op.replace("Transpose", "_transpose").lower()
        options = {
            key: value for key, value in node.options.items() if key not in (*_POSITIONAL, "kernel_size", "bias")
        }
        return f"F.{function}({', '.join([x, *map(self._operand, node.state.values()), *_keywords(options)])})"

    def _expression(self, node: Node) -> str:
        op, options, operands = node.op, node.options, [self._operand(value) for value in node.inputs]
        x, dim, rank = operands[0], options.get("dim", 0), node.reads()[0].rank
        if op[0].isupper():
            is_layer = all(value.weight for value in node.state.values())
            return f"{self._layer(node)}({x})" if is_layer else self._functional(node, x)
        if op in _OPERATORS:
            return f" {_OPERATORS[op]} ".join(operands)
        if op in _EXPRESSIONS:
            literals = {name: _literal(value) for name, value in options.items()}
            return _EXPRESSIONS[op].format(**dict(zip("xyz", operands, strict=False)), **literals, dtype=self.dtype)
        match op:
            case "reshape":
                sizes = [f"{operands[1]}.shape{size}" if isinstance(size, list) else size for size in options["sizes"]]
                return f"{x}.reshape({', '.join(map(str, sizes))})"
            case "select":
                return f"{x}[{':, ' * dim}{options['index']}]"
            case "slice":
                return f"{x}[{':, ' * dim}{options['start'] or ''}:{options.get('stop', '')}]"
            case "expand":
                return f"{x}.expand({', '.join(str(options['count'] if k == dim else -1) for k in range(rank))})"
            case "pad":
                sides = (0, 0) * (rank - 1 - dim) + (options["before"], options["after"])
                return f"F.pad({x}, {sides}, value={_literal(options['value'])})"
            case "cat":
                return f"torch.cat([{', '.join(operands)}], dim={dim})"
            case "sum" | "mean" | "amax" | "amin":
                return f"{x}.{op}(dim={dim}{', keepdim=True' * options['keepdim']})"
        return f"torch.{op}({', '.join(operands)})"

    def _guards(self) -> list[str]:
        """Torch7 goes by the input's rank, which the operations here take for granted."""
        graph, lines = self._graph, []
        for value in graph.inputs:
            name = self._variables[value]
            if value in graph.any_rank:
                continue
            if graph.takes_sample:
                lines += [f"if {name}.dim() == {value.rank - 1}:", f"    return self.forward({name}.unsqueeze(0))[0]"]
            message = f"expected {shape_text(value.shape)}, got {{list({name}.shape)}}"
            lines += [f"if {name}.dim() != {value.rank}:", f'    raise ValueError(f"{message}")']
        return lines

    def _forward(self) -> str:
        graph, variables = self._graph, self._variables
        inputs = graph.inputs
        variables |= {value: f"input{k}" if len(inputs) > 1 else "x" for k, value in enumerate(inputs, 1)}
        signature, lines = ", ".join(variables.values()), self._guards()
        last_use: dict[Value, Node | None] = {value: node for node in graph.nodes for value in node.reads()}
        last_use |= dict.fromkeys(graph.outputs)
        for node in graph.nodes:
            expression = self._expression(node)
            # A result takes over the variable of an operand that is no longer needed.
            freed = [variables.pop(value) for value in node.reads() if last_use[value] is node and value in variables]
            for value in node.outputs:
                names = itertools.chain(sorted(freed), ["x"], (f"x{k}" for k in itertools.count(1)))
                taken = set(variables.values())
                variables[value] = next(name for name in names if name not in taken and name[0] == "x")
            lines.append(f"{', '.join(variables[value] for value in node.outputs)} = {expression}")
        lines.append(f"return {_nested(graph.output, self._operand)}")
        return f"    def forward(self, {signature}):\n" + "".join(f"        {line}\n" for line in lines)
