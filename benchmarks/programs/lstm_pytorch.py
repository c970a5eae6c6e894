"""A training step of a character-level LSTM, by SGD with momentum."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo  # Optimisers import it anyway. Here its memory counts among the imports.
from torch import nn


def prepare(
    batch: int = 50, steps: int = 50, units: int = 128, layers: int = 2, letters: int = 65
) -> Callable[[], Any]:
    """With `nn.LSTM`, which runs the whole sequence in one fused kernel."""
    recurrent, decoder = nn.LSTM(letters, units, layers), nn.Linear(units, letters)
    text = torch.randint(letters, (steps + 1, batch))
    one_hot = nn.functional.one_hot(text[:-1], letters).float()
    optimiser = torch.optim.SGD([*recurrent.parameters(), *decoder.parameters()], 0.002, momentum=0.9, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        scores = decoder(recurrent(one_hot)[0])
        (steps * nn.functional.cross_entropy(scores.flatten(0, 1), text[1:].flatten())).backward()
        optimiser.step()

    return step
