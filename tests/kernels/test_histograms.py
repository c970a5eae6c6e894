"""histc and bhistc against the same arithmetic in NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import (
    FLOATS,
    SHAPES,
    assert_equal,
    assert_same_bits_on_any_threads,
    generators,
    input_tensor,
    result_tensor,
    tensor,
)
from torchlegacy import torch

BINS = st.sampled_from([1, 7, 100, 1500])
LIMITS = st.sampled_from([(0, 0), (-1, 1), (-0.3, 2.2), (2, -2)])


def on_edges(rng, shape, dtype):
    return rng.standard_normal(shape).round(2).astype(dtype)


def counts(part, whole, bins, limits):
    low, high = np.array(limits, whole.dtype) if limits[0] != limits[1] else (whole.min(), whole.max())
    if low == high:
        low, high = low - 1, high + 1
    inside = part[(part >= low) & (part <= high)]
    found = ((inside - low) / (high - low) * bins).astype(int)
    return np.bincount(np.minimum(found, bins - 1), minlength=bins).astype(whole.dtype)


@settings(max_examples=60)
@given(generators, SHAPES, st.sampled_from(FLOATS), BINS, LIMITS)
def test_histc(rng, shape, dtype, bins, limits):
    x = input_tensor(rng, shape, dtype, on_edges)
    array = np.array(x)
    assert_equal(torch.histc(result_tensor(rng, (bins,), dtype), x, bins, *limits), counts(array, array, bins, limits))


@given(generators, st.sampled_from([(1, 1), (70, 3), (5, 513), (3, 9000)]), st.sampled_from(FLOATS), BINS, LIMITS)
def test_bhistc(rng, shape, dtype, bins, limits):
    x = input_tensor(rng, shape, dtype, on_edges)
    array = np.array(x)
    expected = np.array([counts(row, array, bins, limits) for row in array])
    assert_equal(torch.bhistc(result_tensor(rng, (shape[0], bins), dtype), x, bins, *limits), expected)


def test_threads_change_nothing():
    x = tensor(on_edges(np.random.default_rng(1), (301, 467), "f4"))
    assert_same_bits_on_any_threads(lambda: (x.histc(), x.t().bhistc(9, -1, 1)))


def test_values_that_are_not_finite():
    x = tensor([-np.inf, 0, 1, np.inf], "f8")
    assert_equal(x.histc(2, 0, 1), np.array([1.0, 1]))
    assert_equal(x.histc(3), np.array([1.0, 0, 3]))
    assert_equal(tensor([0, np.nan, 1], "f8").histc(2, 0, 1), np.array([1.0, 1]))
    assert_equal(tensor([0, np.nan, 1], "f8").histc(2), np.zeros(2))


def test_a_float_bin_counts_beyond_24_bits():
    assert tensor([1], "f4").expand(2**24 + 1000).histc(1, 0, 2)[1] == 2**24 + 1000
