"""Convolution and cross-correlation against sums of NumPy windows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from tests.support import (
    FLOATS,
    NUMBERS,
    assert_equal,
    assert_same_bits_on_any_threads,
    generators,
    input_tensor,
    order_free_array,
    result_tensor,
    tensor,
)
from torchlegacy import TorchError, torch

# Around each size of block, and beyond one strip.
widths = st.sampled_from([1, 2, 5, 8, 13, 16, 31, 40, 64, 128, 150, 1100])


def slide(x, kernel, flipped, mode):
    if flipped:
        kernel = np.flip(kernel)
    if mode == "F":
        x = np.pad(x, [(size - 1, size - 1) for size in kernel.shape])
    return np.tensordot(sliding_window_view(x, kernel.shape), kernel, kernel.ndim)


@pytest.mark.parametrize("name", ["conv2", "xcorr2", "conv3", "xcorr3"])
@pytest.mark.parametrize("planes", [(), (2,), (3, 2), (7, 2)])
@given(generators, st.sampled_from(NUMBERS + FLOATS), st.sampled_from("VF"), widths)
def test_sliding(name, planes, rng, dtype, mode, width):
    reach = rng.integers(1, 5, int(name[-1]))
    space = np.array([*rng.integers(1, 4, len(reach) - 1), width]) + (reach - 1) * (mode == "V")
    x = input_tensor(rng, (*planes[-1:], *space.tolist()), dtype, order_free_array)
    kernel = input_tensor(rng, (*planes, *reach.tolist()), dtype, order_free_array)
    a, k, how = np.array(x), np.array(kernel), (name.startswith("conv"), mode)
    if len(planes) == 2:
        expected = np.array([sum(slide(*pair, *how) for pair in zip(a, row, strict=True)) for row in k])
    elif planes:
        expected = np.array([slide(*pair, *how) for pair in zip(a, k, strict=True)])
    else:
        expected = slide(a, k, *how)
    assert_equal(getattr(torch, name)(result_tensor(rng, expected.shape, dtype), x, kernel, mode), expected)


def test_a_full_convolution_multiplies_nothing_beyond_the_edges():
    assert_equal(torch.conv2(tensor([[1.0, 2]]), tensor([[np.inf, 3]]), "F"), np.array([[np.inf, np.inf, 6]]))
    assert_equal(
        torch.conv2(tensor([[[1.0, 2]]]), tensor([[[[np.inf, 3]]]] * 8), "F"), np.array([[[np.inf, np.inf, 6]]] * 8)
    )


def test_the_result_may_be_the_input():
    a, k = np.arange(30.0).reshape(5, 6), np.arange(6.0).reshape(2, 3)
    x = tensor(a)
    assert_equal(torch.xcorr2(x, x, tensor(k), "F"), slide(a, k, False, "F"))


@pytest.mark.parametrize("planes", [4, 9])
def test_same_bits_on_any_threads(planes):
    rng = np.random.default_rng(0)
    x, kernel = input_tensor(rng, (3, 60, 170), "f4"), input_tensor(rng, (planes, 3, 5, 5), "f4")
    assert_same_bits_on_any_threads(lambda: x.conv2(kernel, "F"))


@pytest.mark.parametrize(
    ("x", "kernel", "mode"),
    [((3, 3), (4, 2), "V"), ((2, 3, 3), (3, 2, 2), "V"), ((2, 3, 3), (2, 3, 2, 2), "F"), ((3, 3), (2, 2), "S")],
)
def test_a_refused_call_leaves_the_result(x, kernel, mode):
    result = tensor([7.0])
    with pytest.raises(TorchError, match="conv2"):
        torch.conv2(result, tensor(np.ones(x)), tensor(np.ones(kernel)), mode)
    assert_equal(result, np.array([7.0]))
