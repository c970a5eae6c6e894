"""The forward pass of Johnson, Alahi and Fei-Fei's style-transfer network, with instance normalisation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchlegacy import nn, torch


def _normalised(layer: Any) -> Any:
    return nn.Sequential().add(layer).add(nn.InstanceNormalization(layer.nOutputPlane))


def _block(planes: int) -> Any:
    first, second = (_normalised(nn.SpatialConvolution(planes, planes, 3, 3)) for _ in range(2))
    branches = nn.ConcatTable().add(first.add(nn.ReLU(True)).add(second)).add(nn.ShaveImage(2))
    return nn.Sequential().add(branches).add(nn.CAddTable())


def prepare(side: int = 512) -> Callable[[], Any]:
    torch.setdefaulttensortype("torch.FloatTensor")
    # The blocks have no padding, and what they cut off is added here.
    model = nn.Sequential().add(nn.SpatialReflectionPadding(40, 40, 40, 40))
    model.add(_normalised(nn.SpatialConvolution(3, 32, 9, 9, 1, 1, 4, 4))).add(nn.ReLU(True))
    for planes in (32, 64):
        model.add(_normalised(nn.SpatialConvolution(planes, 2 * planes, 3, 3, 2, 2, 1, 1))).add(nn.ReLU(True))
    for _ in range(5):
        model.add(_block(128))
    for planes in (64, 32):
        model.add(_normalised(nn.SpatialFullConvolution(2 * planes, planes, 3, 3, 2, 2, 1, 1, 1, 1))).add(nn.ReLU(True))
    model.add(nn.SpatialConvolution(32, 3, 9, 9, 1, 1, 4, 4)).add(nn.Tanh()).add(nn.MulConstant(150))
    model.evaluate()
    image = torch.randn(1, 3, side, side)
    return lambda: model.forward(image)
