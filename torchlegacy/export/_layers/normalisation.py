"""Normalisation over a batch, a sample or a neighbourhood."""

from __future__ import annotations

import math
from typing import Any

from torchlegacy.export._builder import Builder, Tensor
from torchlegacy.export._rules import lower, rule


@rule("BatchNormalization SpatialBatchNormalization VolumetricBatchNormalization")
@rule("cudnn.BatchNormalization cudnn.SpatialBatchNormalization cudnn.VolumetricBatchNormalization")
def batch_norm(g: Builder, m: Any, x: Tensor) -> Tensor:
    rank, count = int(m.nDim), g.array(m, "running_mean").size
    g.require(x, rank - 1, rank)
    # Torch7 returns a single sample as a batch of one.
    x = g.unsqueeze(x, 0) if x.rank < rank else x
    g.agree(x.shape[1], count, x)
    return g.emit(
        f"BatchNorm{max(rank - 2, 1)}d",
        x,
        num_features=count,
        eps=float(m.eps),
        momentum=float(m.momentum),
        affine=None if m.weight is not None else False,
        weight=g.field(m, "weight", count),
        bias=g.field(m, "bias", count),
        running_mean=g.field(m, "running_mean", count, trainable=False),
        running_var=g.weight(g.array(m, "running_var").reshape(count), "running_var", trainable=False),
    )


@rule("InstanceNormalization")
def instance_norm(g: Builder, m: Any, x: Tensor) -> Tensor:
    g.require(x, 3, 4)
    count = int(m.nOutput)
    g.agree(x.shape[-3], count, x)
    options: dict[str, Any] = {"num_features": count, "eps": float(m.eps), "affine": m.weight is not None}
    options |= {name: g.field(m, name, count) for name in ("weight", "bias")}
    return g.on_images(x, lambda batch: g.emit("InstanceNorm2d", batch, **options))


@rule("Normalize")
def normalize(g: Builder, m: Any, x: Tensor) -> Tensor:
    g.require(x, 1, 2)
    if m.p == math.inf:
        return g.emit("div", x, g.emit("add", g.reduce("amax", g.emit("abs", x), x.rank - 1, keep=True), m.eps))
    powers = g.emit("square", x) if m.p == 2 else g.emit("pow", g.emit("abs", x), m.p)
    total = g.emit("add", g.reduce("sum", powers, x.rank - 1, keep=True), m.eps)
    return g.emit("div", x, g.emit("sqrt", total) if m.p == 2 else g.emit("pow", total, 1 / m.p))


@rule("SpatialCrossMapLRN cudnn.SpatialCrossMapLRN")
def response_norm(g: Builder, m: Any, x: Tensor) -> Tensor:
    size, alpha, beta, k = int(m.size), float(m.alpha), float(m.beta), float(m.k)

    def normalised(batch: Tensor) -> Tensor:
        if size % 2 and alpha > 0 and beta > 0:
            return g.emit("LocalResponseNorm", batch, size=size, alpha=alpha, beta=beta, k=k)
        # PyTorch leans an even window the other way, and ONNX Runtime refuses one.
        squares = g.unsqueeze(g.pad(g.emit("square", batch), 1, (size - 1) // 2, size // 2), 1)
        shape = (batch.shape[0], 1, *batch.shape[1:])
        means = g.squeeze(g.emit("AvgPool3d", squares, shape=shape, kernel_size=(size, 1, 1), stride=(1, 1, 1)), 1)
        return g.emit("div", batch, g.emit("pow", g.emit("add", g.emit("mul", means, alpha), k), beta))

    return g.on_images(x, normalised)


def _local_average(g: Builder, m: Any, estimator: str, x: Tensor) -> Tensor:
    """What the estimator makes of x, divided by how much of its kernel lies inside the planes. Neither learns."""
    g.require(x, 3, 4)
    g.agree(x.shape[-3], int(m.nInputPlane), x)
    frozen, g.frozen = g.frozen, True
    sums = lower(g, m[estimator], x, estimator)
    coverage = lower(g, m.meanestimator, g.emit("ones_like", x), "meanestimator")
    g.frozen = frozen
    return g.fit(g.emit("div", sums, coverage), x.shape, x)


@rule("SpatialSubtractiveNormalization")
def subtractive_norm(g: Builder, m: Any, x: Tensor) -> Tensor:
    return g.emit("sub", x, _local_average(g, m, "meanestimator", x))


@rule("SpatialDivisiveNormalization")
def divisive_norm(g: Builder, m: Any, x: Tensor) -> Tensor:
    return g.emit("div", x, lower(g, m.thresholder, _local_average(g, m, "stdestimator", x), "thresholder"))


@rule("SpatialContrastiveNormalization")
def contrastive_norm(g: Builder, m: Any, x: Tensor) -> Any:
    return lower(g, m.normalizer, x, "normalizer")
