"""What a model is lowered to: operations on tensors of known rank, in the order in which they run.

Tables exist only while lowering, as lists of values. Operations have PyTorch's names and count from 0: a capital letter
marks a layer of `torch.nn`, whose options are its constructor's arguments, and the rest are functions.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from torchlegacy.export._sizes import Shape

#: Operations that only rearrange sizes.
RESHAPING = frozenset({"reshape", "squeeze", "unsqueeze"})


@dataclass(eq=False)
class Weight:
    """An array that the model holds. Layers that share it in Torch7 refer to the same one here."""

    array: np.ndarray[Any, Any]
    name: str
    trainable: bool


@dataclass(eq=False)
class Value:
    """A tensor. No operation changes one."""

    shape: Shape
    weight: Weight | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(eq=False)
class Node:
    op: str
    inputs: list[Value | float]
    outputs: list[Value]
    options: dict[str, Any]
    #: A layer's parameters and buffers, by their names in PyTorch.
    state: dict[str, Value]
    #: Where the Torch7 module lies in its model, and whether it was in training.
    path: str
    training: bool

    def reads(self) -> list[Value]:
        return [value for value in (*self.inputs, *self.state.values()) if isinstance(value, Value)]


def leaves(nested: Any) -> Iterator[Any]:
    """The items of nested lists, depth first."""
    if isinstance(nested, list):
        for item in nested:
            yield from leaves(item)
    else:
        yield nested


@dataclass
class Graph:
    nodes: list[Node]
    #: Each a value, or nested lists of them.
    input: Any
    output: Any
    dtype: np.dtype[Any]
    #: The inputs for which the operations are right at any rank.
    any_rank: set[Value] = field(default_factory=set)
    #: Whether Torch7 does to one sample without a batch dimension what it does to each of a batch.
    takes_sample: bool = False

    def __post_init__(self) -> None:
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.reads())
                kept.append(node)
        self.nodes = kept[::-1]

    @property
    def inputs(self) -> list[Value]:
        return list(leaves(self.input))

    @property
    def outputs(self) -> list[Value]:
        return list(leaves(self.output))

    def outline(self) -> list[tuple[Any, ...]]:
        """The operations, with dimensions counted from the end, so that a batch dimension makes no difference."""
        return [
            (node.op, *[dim - node.reads()[0].rank for name, dim in node.options.items() if name.startswith("dim")])
            for node in self.nodes
            if node.op not in RESHAPING
        ]

    def index_limits(self) -> dict[Value, int]:
        """The values from which indices come, and the largest index that each may hold."""
        limits: dict[Value, int] = {}
        for node in reversed(self.nodes):
            found = [node.options["limit"]] if node.op == "index" else [limits[y] for y in node.outputs if y in limits]
            for value in node.reads() if found else ():
                limits[value] = min(*found, limits.get(value, found[0]))
        return limits

    def integer_inputs(self) -> set[Value]:
        """The inputs that serve as nothing but indices."""
        real = set(self.outputs)
        for node in reversed(self.nodes):
            only_moves = node.op in RESHAPING or node.op in ("select", "slice", "transpose")
            if node.op != "index" and (not only_moves or real.intersection(node.outputs)):
                real.update(node.reads())
        return (set(self.inputs) - real) & set(self.index_limits())
