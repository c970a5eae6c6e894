"""Batch normalisation against NumPy, over both of the kernel's ways of walking."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import (
    FLOATS,
    assert_equal,
    assert_same_bits_on_any_threads,
    generators,
    input_tensor,
    laid_out,
    random_array,
    result_tensor,
    tensor,
)
from torchlegacy import THNN, TorchError, nn

TOLERANCES = {"f4": 1e-4, "f8": 1e-11}
LARGE = [(67, 1301), (9001, 3), (7, 90, 7, 7), (9, 11, 127), (3, 5, 128), (5, 7, 33, 31), (1, 40, 9, 9)]
LARGE += [(1, 1, 301, 299), (3, 3, 150, 131), (23_001, 3), (3001, 2, 7), (500, 170)]  # cut into parts
SHAPES = st.sampled_from(LARGE) | st.tuples(st.integers(5, 9), st.integers(1, 20), st.integers(1, 40))


@given(generators, SHAPES, st.sampled_from(FLOATS), st.booleans(), st.booleans())
def test_against_numpy(rng, shape, dtype, training, affine):
    others, n, per_channel = (0, *range(2, len(shape))), np.prod(shape) // shape[1], shape[1:2]
    x, gradient = laid_out(rng, random_array(rng, shape, dtype) + 2), input_tensor(rng, shape, dtype)
    start = rng.uniform(0.5, 1.5, (6, *per_channel)).astype(dtype)
    weight, bias, mean, var, weight_gradient, bias_gradient = (laid_out(rng, row) for row in start)
    w, b = start[:2] if affine else (np.ones(per_channel), np.zeros(per_channel))
    weight, bias = (weight, bias) if affine else (None, None)
    y, result = result_tensor(rng, shape, dtype), result_tensor(rng, shape, dtype)
    statistics = mean, var, result_tensor(rng, per_channel, dtype), result_tensor(rng, per_channel, dtype), training
    THNN.BatchNormalization_updateOutput(x, y, weight, bias, *statistics, 0.25, 0.01)
    THNN.BatchNormalization_backward(x, gradient, result, weight_gradient, bias_gradient, weight, *statistics, 2, 0.01)

    def wide(vector):
        return np.expand_dims(vector, others)

    values, g = np.array(x, "f8"), np.array(gradient, "f8")
    centre, spread = (values.mean(others), values.var(others)) if training else start[2:4].astype("f8")
    scale, step = 1 / np.sqrt(spread + 0.01), 0.25 * training
    normal = (values - wide(centre)) * wide(scale)
    projected = g - training * (wide(g.mean(others)) + normal * wide((g * normal).mean(others)))
    for got, wanted in (
        (y, normal * wide(w) + wide(b)),
        (result, projected * wide(w * scale)),
        (mean, step * centre + (1 - step) * start[2].astype("f8")),
        (var, step * spread * n / (n - 1) + (1 - step) * start[3].astype("f8")),
        (weight_gradient, start[4] + 2 * (g * normal).sum(others)),
        (bias_gradient, start[5] + 2 * g.sum(others)),
    ):
        np.testing.assert_allclose(got, wanted, atol=TOLERANCES[dtype] * (1 + abs(wanted).max()), rtol=0)


def layer_for(x, **options):
    module = nn.BatchNormalization(x.size(2), **options).type(x.type())
    module.nDim = x.dim()
    return module


@pytest.mark.parametrize("shape", LARGE)
@pytest.mark.parametrize("dtype", FLOATS)
def test_same_bits_on_any_threads(shape, dtype):
    rng = np.random.default_rng(0)
    x, gradient = (tensor(random_array(rng, shape, dtype)) for _ in range(2))
    module = layer_for(x)

    def compute():
        module.zeroGradParameters()
        return module.forward(x), module.backward(x, gradient), module.gradWeight, module.gradBias

    assert_same_bits_on_any_threads(compute)


@pytest.mark.parametrize("shape", [(4000, 2), (4, 2, 1000), (40_000, 2), (4, 2, 10_000)])
@pytest.mark.parametrize(("dtype", "offset", "tolerance"), [("f4", 1e5, 1e-6), ("f8", 1e9, 1e-13)])
def test_variance_survives_a_large_mean_and_a_first_value_far_from_it(shape, dtype, offset, tolerance):
    values = (np.random.default_rng(0).standard_normal(shape) + offset).astype(dtype)
    values[0, 1] *= 2
    module = layer_for(tensor(values), momentum=1)
    module.forward(tensor(values))
    exact = (values.astype("f8") - offset).var((0, *range(2, len(shape))), ddof=1)
    np.testing.assert_allclose(module.running_var, exact, rtol=tolerance)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_constant_channel_gives_zero_even_without_eps(dtype):
    x = tensor(np.full((7, 2, 200), 0.1), dtype)
    assert not np.asarray(layer_for(x, eps=0).forward(x)).any()


def test_results_may_be_the_inputs():
    x, gradient = (tensor(each) for each in np.random.default_rng(0).standard_normal((2, 5, 3, 4)))
    module = layer_for(x)
    expected = np.array(module.forward(x)), np.array(module.backward(x, gradient))
    module.gradInput = gradient
    assert_equal(module.backward(x, gradient), expected[1])
    module.output = x
    assert_equal(module.forward(x), expected[0])


@pytest.mark.parametrize("field", ["weight", "bias", "running_var"])
def test_a_short_vector_is_refused_before_anything_changes(field):
    x = tensor(np.ones((4, 3)))
    module = layer_for(x)
    module[field].resize(2)
    with pytest.raises(TorchError, match=field):
        module.forward(x)
    assert module.output.nElement() == module.running_mean.sum() == 0
