"""A training step of a DCGAN on 64x64 images, by Adam: the discriminator on real and fake ones, then the generator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo  # Optimisers import it anyway. Here its memory counts among the imports.
from torch import nn


def _generator(codes: int) -> Any:
    layers = [nn.ConvTranspose2d(codes, 512, 4, bias=False)]
    for planes, width in ((512, 256), (256, 128), (128, 64), (64, 3)):
        layers += [nn.BatchNorm2d(planes), nn.ReLU(True), nn.ConvTranspose2d(planes, width, 4, 2, 1, bias=False)]
    return nn.Sequential(*layers, nn.Tanh())


def _discriminator() -> Any:
    layers = []
    for planes, width in ((3, 64), (64, 128), (128, 256), (256, 512)):
        layers.append(nn.Conv2d(planes, width, 4, 2, 1, bias=False))
        if planes > 3:
            layers.append(nn.BatchNorm2d(width))
        layers.append(nn.LeakyReLU(0.2, True))
    return nn.Sequential(*layers, nn.Conv2d(512, 1, 4, bias=False), nn.Sigmoid(), nn.Flatten(0))


def prepare(batch: int = 32, codes: int = 100) -> Callable[[], Any]:
    """With the channels last in memory, which oneDNN prefers."""
    generator, discriminator = (
        model.to(memory_format=torch.channels_last) for model in (_generator(codes), _discriminator())
    )
    g_params, d_params = list(generator.parameters()), list(discriminator.parameters())
    optimiser = torch.optim.Adam(g_params + d_params, 0.0002, (0.5, 0.999), fused=True)
    real = torch.randn(batch, 3, 64, 64).tanh().to(memory_format=torch.channels_last)
    noise, ones, zeros = torch.empty(batch, codes, 1, 1), torch.ones(batch), torch.zeros(batch)
    loss = nn.BCELoss()

    def step() -> None:
        optimiser.zero_grad()
        loss(discriminator(real), ones).backward()
        # Both losses use one forward pass on the fakes, so autograd allows the updates only after both.
        verdicts = discriminator(generator(noise.normal_()))
        loss(verdicts, zeros).backward(inputs=d_params, retain_graph=True)
        loss(verdicts, ones).backward(inputs=g_params)
        optimiser.step()

    return step
