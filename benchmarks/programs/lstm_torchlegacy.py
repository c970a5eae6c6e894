"""A training step of a character-level LSTM, by SGD with momentum."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchlegacy import Table, nn, optim, torch


def _lstm_step(letters: int, units: int, layers: int) -> Any:
    """{one-hot letter, c1, h1, c2, h2} becomes {log probabilities, c1, h1, c2, h2}."""
    inputs = [nn.Identity()() for _ in range(1 + 2 * layers)]
    x, width, states = inputs[0], letters, []
    for c, h in zip(inputs[1::2], inputs[2::2], strict=True):
        sums = nn.CAddTable()([nn.Linear(width, 4 * units)(x), nn.Linear(units, 4 * units)(h)])
        write, keep, show, news = nn.SplitTable(2)(nn.Reshape(4, units)(sums)).split(4)
        written = nn.CMulTable()([nn.Sigmoid()(write), nn.Tanh()(news)])
        cell = nn.CAddTable()([nn.CMulTable()([nn.Sigmoid()(keep), c]), written])
        x, width = nn.CMulTable()([nn.Sigmoid()(show), nn.Tanh()(cell)]), units
        states += [cell, x]
    return nn.gModule(inputs, [nn.LogSoftMax()(nn.Linear(units, letters)(x)), *states])


def prepare(
    batch: int = 50, steps: int = 50, units: int = 128, layers: int = 2, letters: int = 65
) -> Callable[[], Any]:
    torch.setdefaulttensortype("torch.FloatTensor")
    prototype = _lstm_step(letters, units, layers)
    params, gradients = prototype.getParameters()
    clones = [prototype.clone("weight", "bias", "gradWeight", "gradBias") for _ in range(steps)]
    criterion, zeros = nn.ClassNLLCriterion(), [torch.zeros(batch, units)] * (2 * layers)
    text = list(torch.LongTensor(steps + 1, batch).random(letters))
    one_hot = [torch.eye(letters).index(1, codes) for codes in text]

    def feval(_: Any) -> tuple[float, Any]:
        gradients.zero()
        inputs, state, loss = [], zeros, 0.0
        for t, clone in enumerate(clones):
            inputs.append(Table(one_hot[t], *state))
            prediction, *state = clone.forward(inputs[t])
            loss += criterion.forward(prediction, text[t + 1])
        back = zeros
        for t, clone in reversed(list(enumerate(clones))):
            _, *back = clone.backward(inputs[t], Table(criterion.backward(clone.output[1], text[t + 1]), *back))
        return loss, gradients

    config = Table(learningRate=0.002, momentum=0.9, dampening=0)
    return lambda: optim.sgd(feval, params, config)
