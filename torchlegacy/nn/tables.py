"""Tables of connections for SpatialConvolutionMap. Each row is an input plane and an output plane."""

from __future__ import annotations

from typing import Any

from torchlegacy import torch
from torchlegacy._base.errors import TorchValueError

__all__ = ["full", "oneToOne", "random"]


def _planes(count: float) -> range:
    return range(1, int(count) + 1)


def full(nin: float, nout: float) -> Any:
    """Connects each input plane to each output plane."""
    return torch.Tensor([[source, target] for target in _planes(nout) for source in _planes(nin)])


def oneToOne(nfeat: float) -> Any:
    """Connects each plane to the plane of the same number."""
    return torch.Tensor([[plane, plane] for plane in _planes(nfeat)])


def random(nin: float, nout: float, nto: float) -> Any:
    """Connects each output plane to `nto` input planes, dealt from a deck that is shuffled whenever it runs short."""
    hand = int(nto)
    if not 1 <= hand <= nin:
        raise TorchValueError(f"expected from 1 to {nin} inputs for each plane, got {nto}", function="nn.tables.random")
    deck, rows = list(torch.randperm(nin).totable()), []
    for target in _planes(nout):
        rows += [[source, target] for source in deck[:hand]]
        del deck[:hand]
        if len(deck) < hand:
            deck = list(torch.randperm(nin).totable())
    return torch.Tensor(rows)
