"""The LSTM's training step with the cell written out in Linear and pointwise operations, as the nngraph cell is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo  # Optimisers import it anyway. Here its memory counts among the imports.
from torch import nn


class _Cell(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.from_input, self.from_state = nn.Linear(width, 4 * units), nn.Linear(units, 4 * units)

    def forward(self, x: Any, c: Any, h: Any) -> tuple[Any, Any]:
        write, keep, show, news = (self.from_input(x) + self.from_state(h)).chunk(4, 1)
        c = keep.sigmoid() * c + write.sigmoid() * news.tanh()
        return c, show.sigmoid() * c.tanh()


def prepare(
    batch: int = 50, steps: int = 50, units: int = 128, layers: int = 2, letters: int = 65
) -> Callable[[], Any]:
    cells = nn.ModuleList(_Cell(units if layer else letters, units) for layer in range(layers))
    decoder, zeros = nn.Linear(units, letters), torch.zeros(batch, units)
    text = torch.randint(letters, (steps + 1, batch))
    one_hot = nn.functional.one_hot(text[:-1], letters).float()
    optimiser = torch.optim.SGD([*cells.parameters(), *decoder.parameters()], 0.002, momentum=0.9, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        states, losses = [(zeros, zeros)] * layers, []
        for x, target in zip(one_hot, text[1:], strict=True):
            for layer, cell in enumerate(cells):
                _, x = states[layer] = cell(x, *states[layer])
            losses.append(nn.functional.cross_entropy(decoder(x), target))
        torch.stack(losses).sum().backward()
        optimiser.step()

    return step
