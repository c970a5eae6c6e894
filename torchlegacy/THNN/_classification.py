"""Criteria whose targets are class labels."""

from __future__ import annotations

from torchlegacy._kernels import views
from torchlegacy._kernels.tensor import TensorBase
from torchlegacy.TH._pointwise import contiguous, fill
from torchlegacy.TH._results import apart_from
from torchlegacy.THNN._checks import check_count, check_dims, check_shape
from torchlegacy.THNN._declare import declare


def _as_batch(x: TensorBase) -> TensorBase:
    """Samples x classes x one place."""
    return views.unsqueeze(x if x._ndim == 2 else views.unsqueeze(x, 0), 2)


def _checked(
    x: TensorBase, labels: TensorBase, weights: TensorBase | None, total_weight: TensorBase
) -> tuple[TensorBase, TensorBase | None]:
    check_dims("input", x, 1, 2)
    check_dims("target", labels, 1)
    check_shape("total_weight", total_weight, (1,))
    if x._ndim == 2:
        check_count("target", labels, x._shape[0])
    if weights is not None:
        check_count("weights", weights, x._shape[-1])
    labels = labels if x._ndim == 2 else views.narrow(labels, 0, 0, 1)
    return contiguous(labels), None if weights is None else contiguous(weights)


def likelihood_output(
    x: TensorBase,
    labels: TensorBase,
    output: TensorBase,
    averages: bool,
    weights: TensorBase | None,
    total_weight: TensorBase,
    ignored: int,
) -> None:
    check_shape("the loss", output, (1,))
    labels, weights = _checked(x, labels, weights, total_weight)
    loss, weight = x._kind.kernels.likelihood.totals(_as_batch(x), labels, weights, ignored)
    output[1], total_weight[1] = loss / weight if averages and weight else loss, weight


def likelihood_input_gradient(
    x: TensorBase,
    labels: TensorBase,
    result: TensorBase,
    averages: bool,
    weights: TensorBase | None,
    total_weight: TensorBase,
    ignored: int,
) -> None:
    labels, weights = _checked(x, labels, weights, total_weight)
    kernels, weight = x._kind.kernels.likelihood, total_weight[1]
    kernels.totals(_as_batch(x), labels, weights, ignored)
    if averages and x._ndim == 1:
        weights, divisor = None, 1
    else:
        weights, divisor = weights and apart_from(result, weights), weight if averages else 1
    fill(views.resize_as(result, x), 0)
    if weight > 0:
        kernels.store_gradients(_as_batch(result), labels, weights, ignored, divisor)


_OPTIONS = "sizeAverage: flag, weights: Tensor?, total_weight, ignore_index: int"
declare(
    "ClassNLLCriterion_updateOutput",
    "Minus the scores of the labels, which count from 1.",
    f"input, target: LongTensor, output, {_OPTIONS}",
    likelihood_output,
)
declare(
    "ClassNLLCriterion_updateGradInput",
    "The gradient of ClassNLLCriterion's input.",
    f"input, target: LongTensor, gradInput, {_OPTIONS}",
    likelihood_input_gradient,
)
