"""A training step of a DCGAN on 64x64 images, by Adam: the discriminator on real and fake ones, then the generator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchlegacy import Table, nn, optim, torch


def _generator(codes: int) -> Any:
    model = nn.Sequential().add(nn.SpatialFullConvolution(codes, 512, 4, 4).noBias())
    for planes, width in ((512, 256), (256, 128), (128, 64), (64, 3)):
        model.add(nn.SpatialBatchNormalization(planes)).add(nn.ReLU(True))
        model.add(nn.SpatialFullConvolution(planes, width, 4, 4, 2, 2, 1, 1).noBias())
    return model.add(nn.Tanh())


def _discriminator() -> Any:
    model = nn.Sequential()
    for planes, width in ((3, 64), (64, 128), (128, 256), (256, 512)):
        model.add(nn.SpatialConvolution(planes, width, 4, 4, 2, 2, 1, 1).noBias())
        if planes > 3:
            model.add(nn.SpatialBatchNormalization(width))
        model.add(nn.LeakyReLU(0.2, True))
    return model.add(nn.SpatialConvolution(512, 1, 4, 4).noBias()).add(nn.Sigmoid()).add(nn.View(-1))


def prepare(batch: int = 32, codes: int = 100) -> Callable[[], Any]:
    torch.setdefaulttensortype("torch.FloatTensor")
    generator, discriminator, criterion = _generator(codes), _discriminator(), nn.BCECriterion()
    g_params, g_gradients = generator.getParameters()
    d_params, d_gradients = discriminator.getParameters()
    real, noise = torch.randn(batch, 3, 64, 64).tanh(), torch.Tensor(batch, codes, 1, 1)
    ones, zeros, image_gradient = torch.ones(batch), torch.zeros(batch), torch.Tensor()
    # As in PyTorch, a first layer computes its input's gradient only when something needs it.
    generator.get(1).gradInput = None

    def judge(images: Any, labels: Any) -> Any:
        loss = criterion.forward(discriminator.forward(images), labels)
        discriminator.backward(images, criterion.backward(discriminator.output, labels))
        return loss

    def d_loss(_: Any) -> tuple[float, Any]:
        d_gradients.zero()
        discriminator.get(1).gradInput = None
        return judge(real, ones) + judge(generator.forward(noise.normal()), zeros), d_gradients

    def g_loss(_: Any) -> tuple[float, Any]:
        g_gradients.zero()
        discriminator.get(1).gradInput = image_gradient
        loss = criterion.forward(discriminator.output, ones)
        discriminator.updateGradInput(generator.output, criterion.backward(discriminator.output, ones))
        generator.backward(noise, image_gradient)
        return loss, g_gradients

    d_config, g_config = Table(learningRate=0.0002, beta1=0.5), Table(learningRate=0.0002, beta1=0.5)

    def step() -> None:
        optim.adam(d_loss, d_params, d_config)
        optim.adam(g_loss, g_params, g_config)

    return step
