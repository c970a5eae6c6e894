"""A training step of ResNet-18, by SGD with momentum."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchlegacy import Table, nn, optim, torch


def _convolution(planes: int, width: int, size: int, stride: int) -> Any:
    layer = nn.SpatialConvolution(planes, width, size, size, stride, stride, size // 2, size // 2).noBias()
    return nn.Sequential().add(layer).add(nn.SpatialBatchNormalization(width))


def _block(planes: int, width: int) -> Any:
    stride = width // planes
    main = _convolution(planes, width, 3, stride).add(nn.ReLU(True)).add(_convolution(width, width, 3, 1))
    shortcut = nn.Identity() if stride == 1 else _convolution(planes, width, 1, stride)
    return nn.Sequential().add(nn.ConcatTable().add(main).add(shortcut)).add(nn.CAddTable(True)).add(nn.ReLU(True))


def prepare(batch: int = 8, side: int = 224, device: str = "cpu") -> Callable[[], Any]:
    torch.setdefaulttensortype(torch.FloatTensor().cuda().type() if device == "cuda" else "torch.FloatTensor")
    model = _convolution(3, 64, 7, 2).add(nn.ReLU(True)).add(nn.SpatialMaxPooling(3, 3, 2, 2, 1, 1))
    for planes, width in ((64, 64), (64, 128), (128, 256), (256, 512)):
        model.add(_block(planes, width)).add(_block(width, width))
    model.add(nn.SpatialAveragePooling(side // 32, side // 32)).add(nn.View(512)).add(nn.Linear(512, 1000))
    # Nothing needs the gradient of the images, and PyTorch does not compute it either.
    model.get(1).gradInput = None
    criterion, (params, gradients) = nn.CrossEntropyCriterion(), model.getParameters()
    images, labels = torch.randn(batch, 3, side, side), torch.LongTensor(batch).random(1000)
    labels = labels.cudaLong() if device == "cuda" else labels

    def feval(_: Any) -> tuple[float, Any]:
        gradients.zero()
        loss = criterion.forward(model.forward(images), labels)
        model.backward(images, criterion.backward(model.output, labels))
        return loss, gradients

    config = Table(learningRate=0.01, momentum=0.9, dampening=0)
    return lambda: optim.sgd(feval, params, config)
