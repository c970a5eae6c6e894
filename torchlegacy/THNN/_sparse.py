"""Fully connected layers with sparse inputs. The weight has a row for each feature."""

from __future__ import annotations

from typing import Any, NamedTuple

from torchlegacy._kernels import views
from torchlegacy._kernels.tensor import TensorBase
from torchlegacy.TH._pointwise import contiguous, copy
from torchlegacy.THNN._checks import check_count, check_dims, check_shape


class Entries(NamedTuple):
    """The non-zero part of a batch, as three contiguous vectors. Samples and features count from 0."""

    samples: Any
    features: Any
    values: Any
    batch_size: int


def sparse_output(x: Entries, output: TensorBase, weight: TensorBase, bias: TensorBase) -> None:
    check_dims("weight", weight, 2)
    check_count("bias", bias, weight._shape[1])
    shape = (x.batch_size, bias._count)
    copy(views.resize(output, shape), views.restride(contiguous(bias), shape, (0, 1)))
    output._kind.kernels.sparse.add_rows(output, x.samples, weight, x.features, x.values, 1)


def sparse_weight_gradient(x: Entries, gradient: TensorBase, weight_gradient: TensorBase, scale: float) -> None:
    check_dims("gradWeight", weight_gradient, 2)
    check_shape("gradOutput", gradient, (x.batch_size, weight_gradient._shape[1]))
    gradient._kind.kernels.sparse.add_rows(weight_gradient, x.features, gradient, x.samples, x.values, scale)


def normalise_values(values: TensorBase, weight: TensorBase, features: TensorBase, learns: bool) -> None:
    weight._kind.kernels.sparse.normalise(values, weight, features, learns)


def descend(
    weight: TensorBase, features: TensorBase, gradients: TensorBase, rate: float, decay: float, normalises: bool
) -> None:
    weight._kind.kernels.sparse.descend(weight, features, gradients, rate, decay, normalises)
