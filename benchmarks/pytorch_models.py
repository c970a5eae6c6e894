"""The training steps of torchlegacy_models.py in eager PyTorch, written the fastest ordinary way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo  # Optimisers import it anyway. Here its memory counts among the imports.
from torch import nn

Step = Callable[[], Any]


def _trainer(model: Any, loss: Callable[[], Any], rate: float) -> Step:
    optimiser = torch.optim.SGD(model.parameters(), rate, momentum=0.9, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    return step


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


def resnet18(batch: int = 8, side: int = 224) -> Step:
    """With the channels last in memory, which oneDNN prefers."""
    layers = [*_convolution(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    for planes, width in ((64, 64), (64, 128), (128, 256), (256, 512)):
        layers += [_Block(planes, width), _Block(width, width)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))
    model.to(memory_format=torch.channels_last)
    images = torch.randn(batch, 3, side, side).to(memory_format=torch.channels_last)
    labels = torch.randint(1000, (batch,))
    return _trainer(model, lambda: nn.functional.cross_entropy(model(images), labels), 0.01)


def lstm(batch: int = 50, steps: int = 50, units: int = 128, layers: int = 2, letters: int = 65) -> Step:
    """With `nn.LSTM`, which runs the whole sequence in one fused kernel."""
    recurrent, decoder = nn.LSTM(letters, units, layers), nn.Linear(units, letters)
    text = torch.randint(letters, (steps + 1, batch))
    one_hot = nn.functional.one_hot(text[:-1], letters).float()

    def loss() -> Any:
        return steps * nn.functional.cross_entropy(decoder(recurrent(one_hot)[0]).flatten(0, 1), text[1:].flatten())

    return _trainer(nn.ModuleList([recurrent, decoder]), loss, 0.002)
