"""The fully connected layer, for a vector or a batch of them."""

from __future__ import annotations

from torchlegacy._base.errors import TorchValueError
from torchlegacy._kernels import views
from torchlegacy._kernels.tensor import TensorBase, size_text
from torchlegacy.TH import _blas as blas
from torchlegacy.TH._elementwise import cadd
from torchlegacy.TH._pointwise import contiguous
from torchlegacy.TH._reductions import sum_along
from torchlegacy.THNN._checks import check_count, check_dims, check_shape
from torchlegacy.THNN._declare import declare


def _output_shape(x: TensorBase, weight: TensorBase) -> tuple[int, ...]:
    check_dims("weight", weight, 2)
    shape, (outputs, inputs) = x._shape, weight._shape
    if not 1 <= len(shape) <= 2 or shape[-1] != inputs:
        raise TorchValueError(f"expected an input of size {inputs} or Nx{inputs}, got {size_text(x)}")
    return (*shape[:-1], outputs)


def linear_output(
    x: TensorBase, output: TensorBase, weight: TensorBase, bias: TensorBase | None, _buffer: TensorBase | None
) -> None:
    shape = _output_shape(x, weight)
    batched = len(shape) == 2
    left, right = (x, views.transpose(weight)) if batched else (weight, x)
    if bias is None:
        (blas.mm if batched else blas.mv)(output, left, right)
    else:
        check_count("bias", bias, shape[-1])
        biases = views.restride(contiguous(bias), shape, (0, 1) if batched else (1,))
        (blas.addmm if batched else blas.addmv)(output, 1, biases, 1, left, right)


def linear_input_gradient(x: TensorBase, gradient: TensorBase, result: TensorBase | None, weight: TensorBase) -> None:
    if result is None:
        return
    check_shape("gradOutput", gradient, _output_shape(x, weight))
    if x._ndim == 2:
        blas.mm(result, gradient, weight)
    else:
        blas.mv(result, views.transpose(weight), gradient)


def linear_weight_gradients(
    x: TensorBase,
    gradient: TensorBase,
    _input_gradient: TensorBase | None,
    weight: TensorBase,
    bias: TensorBase | None,
    weight_gradient: TensorBase,
    bias_gradient: TensorBase | None,
    _buffer: TensorBase | None,
    scale: float | None,
) -> None:
    scale = 1 if scale is None else scale
    check_shape("gradOutput", gradient, _output_shape(x, weight))
    check_shape("gradWeight", weight_gradient, weight._shape)
    if bias is not None and bias_gradient is not None:
        check_count("gradBias", bias_gradient, len(weight))
        totals = gradient
        if x._ndim == 2:
            sum_along(totals := views.empty(x._kind), gradient, 0)
        cadd(bias_gradient, bias_gradient, scale, totals)
    if x._ndim == 2:
        blas.addmm(weight_gradient, 1, weight_gradient, scale, views.transpose(gradient), x)
    else:
        blas.addr(weight_gradient, 1, weight_gradient, scale, gradient, x)


declare(
    "Linear_updateOutput",
    "The weight times each input vector, plus the bias.",
    "input, output, weight, bias: Tensor?, addBuffer: Tensor?",
    linear_output,
)
declare(
    "Linear_updateGradInput",
    "The gradient of Linear's input.",
    "input, gradOutput, gradInput: Tensor?, weight",
    linear_input_gradient,
)
declare(
    "Linear_accGradParameters",
    "Adds `scale` times the gradients of the weight and the bias.",
    "input, gradOutput, gradInput: Tensor?, weight, bias: Tensor?, gradWeight, gradBias: Tensor?, addBuffer: Tensor?, "
    "scale: number?",
    linear_weight_gradients,
)
