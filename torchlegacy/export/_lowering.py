"""From a model, and what is known of its input, to a graph."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from torchlegacy._base.registry import type_of
from torchlegacy._kernels.tensor import TensorBase
from torchlegacy.export import _layers as _layers
from torchlegacy.export._builder import Builder
from torchlegacy.export._errors import ExportError, needs_input_size
from torchlegacy.export._graph import Graph
from torchlegacy.export._inputs import Revised, Slot, batch_of, given_slot
from torchlegacy.export._rules import check_supported, lower
from torchlegacy.export._sizes import BATCH
from torchlegacy.export._tensors import is_module


def lower_model(model: Any, input_size: Any = None) -> Graph:
    """The graph for an input of this size, with a free batch size if the model allows; or for a guess at a batch."""
    if not is_module(model):
        raise ExportError(f"expected a module, got {type_of(model)}")
    try:
        check_supported(model)
        graph, slot = _guessed(model) if input_size is None else _given(model, given_slot(input_size))
        graph.takes_sample = _takes_sample(model, graph, slot, guessing=input_size is None)
    except RecursionError:
        raise ExportError("the model contains itself, or is nested too deeply") from None
    return graph


def dtype_of(model: Any) -> np.dtype[Any]:
    """That of the weights, which old files keep more faithfully than `_type`."""
    modules = list(model.listModules())
    for name in "weight", "bias", "running_mean", "output":
        for module in modules:
            if isinstance(module[name], TensorBase) and module[name]._kind.name in ("Float", "Double"):
                return np.dtype(np.float32 if module[name]._kind.name == "Float" else np.float64)
    return np.dtype(np.float64 if model._type == "torch.DoubleTensor" else np.float32)


def _pass(model: Any, slot: Slot, guessing: bool) -> tuple[Graph, Builder]:
    g = Builder(dtype_of(model), guessing)

    def values(x: Any) -> Any:
        return [values(item) for item in x] if isinstance(x, list) else g.read(x)

    x = g.enter(slot)
    inputs, outputs = values(x), values(lower(g, model, x))
    graph = Graph(g.nodes, inputs, outputs, g.dtype)
    if not graph.outputs:
        raise ExportError("the model's output holds no tensor")
    graph.any_rank = {value for value, origin in g.inputs.items() if guessing and origin not in g.decisive}
    return graph, g


def _guessed(model: Any) -> tuple[Graph, Slot]:
    # A model that was saved after training remembers its input's rank, which is the best first guess.
    rank = model.gradInput._ndim if isinstance(model.gradInput, TensorBase) else 0
    slot = Slot(batch_of(max(rank, 2)))
    while True:
        try:
            graph, g = _pass(model, slot, guessing=True)
        except Revised:
            continue
        except ExportError as error:
            raise (error if "--input-size" in str(error) else needs_input_size(str(error))) from error.__cause__
        if g.decisive - g.confirmed:
            raise needs_input_size("no layer says how many dimensions the input has")
        return graph, slot


def _given(model: Any, slot: Slot) -> tuple[Graph, Slot]:
    fixed = _pass(model, slot, guessing=False)[0]
    free_slot = slot.substituted(slot.tensors()[0].shape[0], BATCH)
    # The first size is no batch if a layer needs its very value, or would do something else at another.
    with contextlib.suppress(ExportError):
        free = _pass(model, free_slot, guessing=False)[0]
        if free.outline() == fixed.outline():
            return free, free_slot
    return fixed, slot


def _takes_sample(model: Any, graph: Graph, slot: Slot, guessing: bool) -> bool:
    if slot.items is not None or isinstance(graph.output, list) or slot.shape[0] != BATCH or len(slot.shape) < 2:
        return False
    try:
        g = Builder(graph.dtype, guessing)
        g.revises = False
        x = g.enter(slot.without_batch())
        sample = Graph(g.nodes, x.value, g.read(g.tensor(lower(g, model, x))), g.dtype)
    except ExportError:
        return False
    return bool(sample.outline() == graph.outline() and sample.output.rank == graph.output.rank - 1)
