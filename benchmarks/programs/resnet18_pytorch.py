"""A training step of ResNet-18, by SGD with momentum."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo  # Optimisers import it anyway. Here its memory counts among the imports.
from torch import nn


def _convolution(planes: int, width: int, size: int, stride: int) -> list[Any]:
    return [nn.Conv2d(planes, width, size, stride, size // 2, bias=False), nn.BatchNorm2d(width)]


class _Block(nn.Module):  # type: ignore[misc]
    def __init__(self, planes: int, width: int) -> None:
        super().__init__()
        stride = width // planes
        self.main = nn.Sequential(
            *_convolution(planes, width, 3, stride), nn.ReLU(True), *_convolution(width, width, 3, 1)
        )
        self.shortcut = nn.Identity() if stride == 1 else nn.Sequential(*_convolution(planes, width, 1, stride))

    def forward(self, x: Any) -> Any:
        return self.main(x).add_(self.shortcut(x)).relu_()


def prepare(batch: int = 8, side: int = 224, device: str = "cpu") -> Callable[[], Any]:
    # oneDNN prefers the channels last in memory, and cuDNN in float32 first.
    layout = torch.channels_last if device == "cpu" else torch.contiguous_format
    layers = [*_convolution(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    for planes, width in ((64, 64), (64, 128), (128, 256), (256, 512)):
        layers += [_Block(planes, width), _Block(width, width)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))
    model.to(device, memory_format=layout)
    images = torch.randn(batch, 3, side, side).to(device, memory_format=layout)
    labels = torch.randint(1000, (batch,), device=device)
    optimiser = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()

    return step
