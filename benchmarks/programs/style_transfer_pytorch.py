"""The forward pass of Johnson, Alahi and Fei-Fei's style-transfer network, with instance normalisation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import nn


def _normalised(layer: Any) -> list[Any]:
    """With a group for each plane this is instance normalisation, and it keeps the channels last."""
    return [layer, nn.GroupNorm(layer.out_channels, layer.out_channels)]


class _Block(nn.Module):  # type: ignore[misc]
    def __init__(self, planes: int) -> None:
        super().__init__()
        first, second = (_normalised(nn.Conv2d(planes, planes, 3)) for _ in range(2))
        self.main = nn.Sequential(*first, nn.ReLU(True), *second)

    def forward(self, x: Any) -> Any:
        return self.main(x).add_(x[..., 2:-2, 2:-2])


def prepare(side: int = 512) -> Callable[[], Any]:
    """With the channels last in memory, which oneDNN prefers."""
    layers = [nn.ReflectionPad2d(40), *_normalised(nn.Conv2d(3, 32, 9, 1, 4)), nn.ReLU(True)]
    for planes in (32, 64):
        layers += [*_normalised(nn.Conv2d(planes, 2 * planes, 3, 2, 1)), nn.ReLU(True)]
    layers += [_Block(128) for _ in range(5)]
    for planes in (64, 32):
        layers += [*_normalised(nn.ConvTranspose2d(2 * planes, planes, 3, 2, 1, 1)), nn.ReLU(True)]
    model = nn.Sequential(*layers, nn.Conv2d(32, 3, 9, 1, 4), nn.Tanh()).to(memory_format=torch.channels_last).eval()
    image = torch.randn(1, 3, side, side).to(memory_format=torch.channels_last)

    def step() -> Any:
        with torch.inference_mode():
            return model(image).mul_(150)

    return step
