"""Diagonals, triangles and the cross product against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import NUMBERS, assert_equal, generators, input_tensor, laid_out, result_tensor, tensor
from torchlegacy import TH, TorchError, torch

dtypes = st.sampled_from(NUMBERS)
matrices = st.one_of(st.tuples(st.integers(1, 7), st.integers(1, 7)), st.sampled_from([(40, 70), (301, 267)]))
diagonals = st.integers(-9, 9)


@pytest.mark.parametrize("name", ["tril", "triu"])
@given(generators, dtypes, matrices, diagonals, st.booleans())
def test_triangles(name, rng, dtype, shape, k, in_place):
    x = input_tensor(rng, shape, dtype)
    expected = getattr(np, name)(np.array(x), k)
    if in_place:
        x = laid_out(rng, np.array(x))
    assert_equal(getattr(torch, name)(x if in_place else result_tensor(rng, shape, dtype), x, k), expected)


def test_a_triangle_of_the_results_own_transpose_and_of_a_distant_diagonal():
    a = np.arange(16.0).reshape(4, 4)
    x = tensor(a)
    assert_equal(x.triu(-(2**62)), a)
    assert_equal(torch.tril(x, x.t()), np.tril(a.T))


@given(generators, dtypes, matrices, diagonals)
def test_diagonals(rng, dtype, shape, k):
    x, vector = input_tensor(rng, shape, dtype), input_tensor(rng, shape[:1], dtype)
    k = min(max(k, 1 - shape[0]), shape[1] - 1)
    assert_equal(x.diag(k), np.diag(np.array(x), k))
    expected = np.diag(np.array(vector), k)
    assert_equal(torch.diag(result_tensor(rng, expected.shape, dtype), vector, k), expected)
    assert x.trace() == pytest.approx(np.trace(np.array(x), dtype="f8" if dtype[0] == "f" else "i8"), rel=1e-12)
    assert_equal(result_tensor(rng, shape, dtype).eye(*shape), np.eye(*shape, dtype=dtype))


def test_diag_in_place():
    x = tensor([1.0, 2, 3])
    assert_equal(torch.diag(x, x, 1), np.diag([1.0, 2, 3], 1))
    assert_equal(torch.diag(x, x, 1), np.array([1.0, 2, 3]))


@given(generators, dtypes, st.sampled_from([((3,), 0), ((4, 3), 1), ((3, 3), 1), ((2, 3, 70), 1), ((3, 50_000), 0)]))
def test_cross(rng, dtype, case):
    shape, dim = case
    x, y = input_tensor(rng, shape, dtype), input_tensor(rng, shape, dtype)
    expected = np.cross(np.array(x), np.array(y), axis=dim)
    assert_equal(torch.cross(result_tensor(rng, shape, dtype), x, y, dim + 1), expected)
    assert_equal(x.cross(y), np.cross(np.array(x), np.array(y), axis=shape.index(3)))
    x = tensor(x)
    TH.cross(x, x, y, dim)
    assert_equal(x, expected)


@pytest.mark.parametrize(
    ("name", "shapes", "numbers"),
    [
        ("triu", [(3,)], []),
        ("diag", [(2, 2, 2)], []),
        ("diag", [(0,)], []),
        ("diag", [(2, 3)], [3]),
        ("diag", [(2,)], [2**40]),
        ("eye", [], [0]),
        ("cross", [(3,), (1, 3)], []),
        ("cross", [(2, 2), (2, 2)], []),
        ("cross", [(2, 3), (2, 3)], [1]),
        ("cross", [(2, 3), (2, 3)], [3]),
    ],
)
def test_a_refused_call_leaves_the_result(name, shapes, numbers):
    result = tensor([7.0])
    with pytest.raises(TorchError, match=name):
        getattr(torch, name)(result, *(tensor(np.ones(shape)) for shape in shapes), *numbers)
    assert_equal(result, np.array([7.0]))
