"""Threshold, PReLU and the softmax family against NumPy."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from tests.support import (
    FLOATS,
    LARGE_SHAPES,
    SHAPES,
    assert_equal,
    assert_same_bits_on_any_threads,
    generators,
    input_tensor,
    laid_out,
    random_array,
    result_tensor,
    tensor,
)
from torchlegacy import THNN, TorchError, nn, torch

TOLERANCES = {"f4": 2e-5, "f8": 1e-12}


@given(generators, SHAPES, st.sampled_from(FLOATS), st.booleans())
def test_threshold(rng, shape, dtype, in_place):
    values, gradient = random_array(rng, shape, dtype), random_array(rng, shape, dtype)
    values.flat[0] = np.nan
    passes = ~(values <= 0.25) if in_place else values > 0.25
    x, y, result = laid_out(rng, values), result_tensor(rng, shape, dtype), result_tensor(rng, shape, dtype)
    THNN.Threshold_updateOutput(x, y, 0.25, -3, in_place)
    THNN.Threshold_updateGradInput(x, laid_out(rng, gradient), result, 0.25, -3, in_place)
    assert_equal(y, np.where(passes, values, -3))
    assert_equal(result, np.where(passes, gradient, 0))
    assert y.isSetTo(x) == in_place


@given(generators, SHAPES, st.sampled_from(FLOATS), st.booleans())
def test_prelu(rng, shape, dtype, one_slope):
    axis = 0 if len(shape) in (1, 3) else 1
    planes, others = 0 if one_slope else shape[axis], tuple(set(range(len(shape))) - {axis})
    x, gradient = input_tensor(rng, shape, dtype), input_tensor(rng, shape, dtype)
    weight, total = input_tensor(rng, (planes or 1,), dtype), laid_out(rng, np.ones(planes or 1, dtype))
    values, slopes = np.array(x), np.expand_dims(np.array(weight), others)
    y, result = result_tensor(rng, shape, dtype), result_tensor(rng, shape, dtype)
    THNN.PReLU_updateOutput(x, y, weight, planes)
    THNN.PReLU_updateGradInput(x, gradient, result, weight, planes)
    THNN.PReLU_accGradParameters(x, gradient, result, weight, total, None, None, planes, 0.5)
    assert_equal(y, np.where(values > 0, values, slopes * values))
    assert_equal(result, np.where(values > 0, gradient, slopes * np.array(gradient)))
    terms = np.minimum(values, 0) * np.array(gradient)
    expected = 1 + 0.5 * terms.sum(None if one_slope else others, "f8")
    np.testing.assert_allclose(total, expected, atol=TOLERANCES[dtype] * (1 + abs(expected).max()))


def test_prelu_takes_the_planes_of_three_dimensions_where_they_fit():
    module = nn.PReLU(2)
    module.weight.copy(torch.Tensor([2, 3]))
    for sizes, expected in (((2, 2, 1), [2, 3, 2, 3]), ((2, 1, 2), [2, 2, 3, 3])):
        assert_equal(module.forward(-torch.ones(*sizes)), -np.array(expected, "f8").reshape(sizes))
    with pytest.raises(TorchError, match="2 planes"):
        module.forward(torch.ones(3, 3, 2))
    assert module.output.size(3) == 2


def softmax_passes(name, x, gradient, axis):
    logs, g = log_softmax(np.array(x, "f8"), axis), np.array(gradient, "f8")
    p = np.exp(logs)
    if name == "SoftMax":
        return p, p * (g - (g * p).sum(axis, keepdims=True))
    return logs, g - p * g.sum(axis, keepdims=True)


def both_passes(module, x, gradient):
    return module.forward(x), module.backward(x, gradient)


@given(generators, SHAPES, st.sampled_from(FLOATS), st.sampled_from(["SoftMax", "LogSoftMax"]))
def test_softmax(rng, shape, dtype, name):
    x, gradient, axis = input_tensor(rng, shape, dtype), input_tensor(rng, shape, dtype), 1 - len(shape) % 2
    y, result = result_tensor(rng, shape, dtype), result_tensor(rng, shape, dtype)
    getattr(THNN, f"{name}_updateOutput")(x, y)
    getattr(THNN, f"{name}_updateGradInput")(x, gradient, result, y)
    for got, wanted in zip((y, result), softmax_passes(name, x, gradient, axis), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("classes", [1, 2, 7, 8, 10, 31, 47, 48, 65, 95])
def test_softmax_of_many_short_rows(classes, dtype):
    for name in "SoftMax", "LogSoftMax":
        values, gradients = np.random.default_rng(classes).standard_normal((2, 1203, classes)).astype(dtype)
        x, gradient = tensor(values), tensor(gradients)
        module = getattr(nn, name)().type(x.type())
        for got, wanted in zip(both_passes(module, x, gradient), softmax_passes(name, x, gradient, 1), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])
        assert_same_bits_on_any_threads(partial(both_passes, module, x, gradient))


def test_softmax_survives_extreme_scores():
    assert list(nn.LogSoftMax().forward(tensor([1e30, -np.inf, 0]))) == [0, -np.inf, -1e30]


@given(generators, LARGE_SHAPES, st.sampled_from(FLOATS))
def test_same_bits_on_any_threads(rng, shape, dtype):
    x, gradient = input_tensor(rng, shape, dtype), input_tensor(rng, shape, dtype)
    model = nn.Sequential().add(nn.PReLU()).add(nn.LogSoftMax()).type(x.type())

    def compute():
        model.zeroGradParameters()
        return model.forward(x), model.backward(x, gradient), model.get(1).gradWeight

    assert_same_bits_on_any_threads(compute)


@pytest.mark.parametrize("sizes", [(3, 17, 19), (2, 3, 17, 19), (2, 3, 4, 9, 11)])
def test_prelu_on_large_planes_twice(sizes):
    module, x, gradient = nn.PReLU(3), torch.randn(*sizes), torch.randn(*sizes)
    slopes = np.array(module.weight.copy(torch.Tensor([2, 3, 5]))).reshape(3, *[1] * (3 if len(sizes) == 5 else 2))
    for _ in range(2):
        assert_equal(module.forward(x), np.where(np.array(x) > 0, x, slopes * np.array(x)))
        assert_equal(module.backward(x, gradient), np.where(np.array(x) > 0, gradient, slopes * np.array(gradient)))
