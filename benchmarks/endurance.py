"""Resident memory over 10,000 training steps: `python -m benchmarks.endurance`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from benchmarks import memory
from benchmarks.report import table
from torchlegacy import Table, nn, optim, torch

CHECKPOINTS = (100, 1000, 5000, 10_000)
LARGEST_BATCH = 16

Model = tuple[Any, Callable[[int], Any]]


def convnet() -> Model:
    """The model, and what makes a batch for it."""
    model = nn.Sequential().add(nn.SpatialConvolution(1, 8, 3, 3)).add(nn.SpatialBatchNormalization(8)).add(nn.ReLU())
    model.add(nn.SpatialMaxPooling(2, 2, 2, 2)).add(nn.View(-1, 200)).add(nn.Dropout()).add(nn.Linear(200, 10))
    return model.add(nn.LogSoftMax()), lambda batch: torch.randn(batch, 1, 12, 12)


def gated_graph() -> Model:
    x, state = nn.Identity()(), nn.Identity()()
    gate, news = nn.SplitTable(2)(nn.Reshape(2, 32, True)(nn.Linear(64, 64)(nn.JoinTable(2)([x, state])))).split(2)
    mixed = nn.CAddTable()([state, nn.CMulTable()([nn.Sigmoid()(gate), nn.Tanh()(news)])])
    model = nn.gModule([x, state], [nn.LogSoftMax()(nn.Linear(32, 10)(mixed))])
    return model, lambda batch: Table(torch.randn(batch, 32), torch.randn(batch, 32))


def resident_while_training(model: Any, make_batch: Callable[[int], Any], method: Any) -> list[int]:
    """Every step has new data, in a batch whose size changes, as a real program's would."""
    criterion, (params, gradients), config = nn.ClassNLLCriterion(), model.getParameters(), Table()

    def feval(_: Any) -> tuple[float, Any]:
        batch = torch.random(2, LARGEST_BATCH)
        data, labels = make_batch(batch), torch.LongTensor(batch).random(10)
        gradients.zero()
        loss = criterion.forward(model.forward(data), labels)
        model.backward(data, criterion.backward(model.output, labels))
        return loss, gradients

    found = []
    for step in range(1, CHECKPOINTS[-1] + 1):
        method(feval, params, config)
        if step in CHECKPOINTS:
            found.append(memory.resident())
    return found


def main() -> None:
    torch.manualSeed(0)
    torch.setdefaulttensortype("torch.FloatTensor")
    runs = {"A small convnet, adam": (*convnet(), optim.adam), "An nngraph model, sgd": (*gated_graph(), optim.sgd)}
    lines = [
        [name, *(f"{size / memory.MIB:.2f}" for size in resident_while_training(*run))] for name, run in runs.items()
    ]
    print(table(["Resident MiB after step"], [f"{step:,}" for step in CHECKPOINTS], lines))


if __name__ == "__main__":
    main()
