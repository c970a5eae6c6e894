"""Extrema, scans, sorts, histograms, triangles, cross products and progressions, against the CPU or NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cuda.support import SHAPES, assert_as_on_cpu, assert_same, on_gpu
from tests.support import FLOATS, NUMBERS, generators, input_tensor, order_free_array, result_tensor, tensor
from torchlegacy import TH, torch

TYPES = st.sampled_from(NUMBERS)
few = settings(max_examples=25)
# By threads and by warps; in one part and in several.
CUTS = [((1,), 1), ((5, 31), 2), ((3, 1025), 2), ((1100, 3), 1), ((70, 40), 1), ((1100, 33), 1), ((2, 45, 17), 2)]


def with_ties(rng, shape, dtype):
    if dtype in FLOATS:
        return rng.choice([-np.inf, -2.5, -1e-40, -0.0, 0, 1e-40, 1, 3e38, np.inf], shape).astype(dtype)
    return rng.choice(np.array([np.iinfo(dtype).min, 0, 1, 2, np.iinfo(dtype).max], dtype), shape)


def with_nan(rng, shape, dtype):
    return np.where(
        rng.random(shape) < 0.01, rng.choice([np.nan, -np.nan], shape), with_ties(rng, shape, dtype)
    ).astype(dtype)


@pytest.mark.parametrize(("shape", "dim"), CUTS)
def test_extrema(shape, dim):
    rng = np.random.default_rng(shape)
    for x in (
        input_tensor(rng, shape, rng.choice(NUMBERS), with_ties),
        tensor(with_nan(rng, shape, "f4")),
        tensor(rng.standard_normal(shape)),
    ):
        assert_as_on_cpu(lambda x: (*x.max(dim), *x.min(dim)), x)


@pytest.mark.parametrize(("shape", "dim"), CUTS)
def test_scans(shape, dim):
    rng = np.random.default_rng(shape)
    dtype = rng.choice(NUMBERS)
    x = input_tensor(rng, shape, dtype, order_free_array)
    assert_as_on_cpu(lambda r, x: torch.cumsum(r, x, dim), result_tensor(rng, shape, dtype), x)
    assert_as_on_cpu(lambda x: x.cumprod(x, dim), tensor(rng.choice([-1, 1, 3], shape)))
    assert_as_on_cpu(lambda x: x.cumsum(x, dim), tensor(rng.random(shape), "f4"), tolerance=1)


def test_so_many_parts_that_their_results_are_cut_again():
    x = tensor(np.random.default_rng(0).integers(0, 10**4, (32_800, 32)), "i4")
    assert_as_on_cpu(lambda x: (*x.max(1), x.cumsum(1)), x)


def test_a_product_stays_zero_however_large_the_later_factors():
    assert_as_on_cpu(torch.cumprod, torch.range(0, 2000))


def test_results_that_overlap_the_input():
    x, places = torch.randn(1500), torch.LongTensor()
    assert_as_on_cpu(lambda x: torch.cumsum(x.narrow(1, 2, 1499), x.narrow(1, 1, 1499)), x.clone().round())
    assert_as_on_cpu(lambda x, i: torch.sort(x, i, x), x, places)
    assert_as_on_cpu(lambda x, i: torch.max(x, i, x, 1), torch.randn(40, 300).t(), places)
    assert_as_on_cpu(lambda x: torch.sort(x.new(), x, x), torch.randperm(300).long())


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize(("shape", "dim"), [((1,), 0), ((3, 70), 1), ((4, 9, 5), 1), ((1030,), 0), ((1025, 2), 0)])
def test_sorts_are_stable(shape, dim, dtype):
    rng = np.random.default_rng(shape)
    x = input_tensor(rng, shape, dtype, with_nan if dtype in FLOATS else with_ties)
    array, there, k = np.array(x), on_gpu(x), (shape[dim] + 1) // 2
    ranks = np.unique(array, return_inverse=True)[1].reshape(shape)
    up, down = np.argsort(ranks, dim, kind="stable"), np.argsort(-ranks, dim, kind="stable")
    for (values, indices), order in (
        (there.sort(dim + 1), up),
        (there.sort(dim + 1, True), down),
        (there.topk(k, dim + 1), up.take(range(k), dim)),
        (there.topk(k, dim + 1, True, True), down.take(range(k), dim)),
        (there.kthvalue(1, dim + 1), up.take([0], dim)),
        (there.median(dim + 1), up.take([k - 1], dim)),
    ):
        assert_same(indices, order + 1)
        assert np.asarray(values).tobytes() == np.take_along_axis(array, order, dim).tobytes()


@pytest.mark.parametrize(("shape", "dim"), [((1,), 0), ((40, 6), 1), ((50, 3), 0), ((2, 2100), 1)])
def test_mode_and_nan_in_th(shape, dim):
    rng = np.random.default_rng(shape)
    for x in (tensor(with_nan(rng, shape, "f4")), input_tensor(rng, shape, "i2", with_ties)):
        there, expected = on_gpu(x), x.new()
        values, indices = there.new(), on_gpu(torch.LongTensor())
        for function, option in ((TH.mode, True), (TH.sort, False), (TH.sort, True)):
            function(expected, torch.LongTensor(), x, dim, option)
            function(values, indices, there, dim, option)
            assert_same(values, expected)
            assert_same(there.gather(dim + 1, indices + 1), expected)


@few
@given(generators, SHAPES, st.sampled_from(FLOATS), st.sampled_from([1, 7, 4096, 4097]))
def test_histograms(rng, shape, dtype, bins):
    x = input_tensor(rng, shape, dtype)
    assert_as_on_cpu(lambda x: (x.histc(bins), x.histc(bins, -1, 0.5)), x)
    x = input_tensor(rng, (3, shape[0]), dtype, with_nan)
    assert_as_on_cpu(lambda x: (x.bhistc(bins, -2.5, 1), x.bhistc(bins, -np.inf, 1)), x)


@few
@given(generators, st.integers(1, 40), st.integers(1, 40), TYPES, st.integers(-45, 45))
def test_triangles(rng, rows, columns, dtype, k):
    x, result = input_tensor(rng, (rows, columns), dtype), result_tensor(rng, (rows, columns), dtype)
    assert_as_on_cpu(lambda r, x: (x.tril(k), torch.triu(r, x, k)), result, x)
    assert_as_on_cpu(lambda x: torch.tril(x, x, k), x.clone())


@pytest.mark.parametrize("dtype", NUMBERS)
def test_cross_products(dtype):
    rng = np.random.default_rng(0)
    for shape in ((3,), (300, 3), (4, 3, 5)):
        x, y = (input_tensor(rng, shape, dtype) for _ in "xy")
        assert_as_on_cpu(torch.cross, result_tensor(rng, shape, dtype), x, y)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_progressions(dtype):
    x = tensor(np.zeros((20, 30), dtype)).t()
    assert_as_on_cpu(lambda x: x.range(900, -897, -3), x)
    if dtype in FLOATS:
        assert_as_on_cpu(lambda x: x.range(0.1, 70, 0.3), x.new())
        assert_as_on_cpu(lambda x: x.linspace(-1.1, 7, 600), x)
        assert_as_on_cpu(lambda x: x.logspace(-3, 2.5, 600), x, tolerance=4)
