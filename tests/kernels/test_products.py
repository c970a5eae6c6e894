"""Matrix products against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import (
    FLOATS,
    NUMBERS,
    SHAPES,
    assert_equal,
    assert_same_bits_on_any_threads,
    generators,
    input_tensor,
    laid_out,
    order_free_array,
    result_tensor,
    tensor,
)
from torchlegacy import TH, TorchError, torch

dtypes = st.sampled_from(NUMBERS + FLOATS)
factors = st.sampled_from([0, 1, 1, 3])
sizes = st.one_of(st.integers(1, 9), st.sampled_from([12, 15, 16, 17, 24, 32, 49, 64, 70, 81, 130]))
# Beyond one block of the depth, of the columns, of a sweep and of a run of dot products.
LARGE = [
    (55, 300, 530),
    (2, 9, 6200),
    (1, 8300, 5),
    (7, 1700, 100),
    (400, 20, 60),
    (900, 1, 200),
    (200, 300, 1),
    (90, 3, 700),
]
triples = st.one_of(st.tuples(sizes, sizes, sizes), st.tuples(sizes, sizes, sizes), st.sampled_from(LARGE))


def operands(name, batch, n, m, k):
    """The shapes of the result and the factors, and the product in einsum's notation."""
    return {
        "addmv": ((n,), (n, k), (k,), "nk,k->n"),
        "addmm": ((n, m), (n, k), (k, m), "nk,km->nm"),
        "addr": ((n, m), (n,), (m,), "n,m->nm"),
        "addbmm": ((n, m), (batch, n, k), (batch, k, m), "bnk,bkm->nm"),
        "baddbmm": ((batch, n, m), (batch, n, k), (batch, k, m), "bnk,bkm->bnm"),
    }[name]


SUMS = ["addmv", "addmm", "addr", "addbmm", "baddbmm"]


@pytest.mark.parametrize("name", SUMS)
@given(generators, dtypes, st.integers(1, 3), triples, factors, factors, st.booleans())
def test_scaled_sums(name, rng, dtype, batch, triple, beta, alpha, in_place):
    shape, left_shape, right_shape, formula = operands(name, batch, *triple)
    left, right = (
        input_tensor(rng, left_shape, dtype, order_free_array),
        input_tensor(rng, right_shape, dtype, order_free_array),
    )
    x = (
        laid_out(rng, order_free_array(rng, shape, dtype))
        if in_place
        else input_tensor(rng, shape, dtype, order_free_array)
    )
    expected = beta * np.array(x) + alpha * np.einsum(formula, np.array(left), np.array(right))
    result = x if in_place else result_tensor(rng, shape, dtype)
    assert getattr(torch, name)(result, beta, x, alpha, left, right) is result
    assert_equal(result, expected)


@pytest.mark.parametrize(("name", "like"), [("mv", "addmv"), ("mm", "addmm"), ("ger", "addr"), ("bmm", "baddbmm")])
@given(generators, st.sampled_from(FLOATS), st.tuples(sizes, sizes, sizes))
def test_plain_products_ignore_what_the_result_held(name, like, rng, dtype, triple):
    shape, left_shape, right_shape, formula = operands(like, 2, *triple)
    left, right = input_tensor(rng, left_shape, dtype), input_tensor(rng, right_shape, dtype)
    result = getattr(laid_out(rng, np.full(shape, np.nan, dtype)), name)(left, right)
    expected = np.einsum(formula, np.array(left, "f8"), np.array(right, "f8"))
    np.testing.assert_allclose(result, expected, rtol=0, atol=1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("triple", [(301, 203, 530), (3, 2000, 300), (1300, 7, 150), (1, 3001, 200), (2, 40, 9000)])
def test_same_bits_on_any_threads(name, triple):
    rng = np.random.default_rng(1)
    for dtype in FLOATS:
        x, left, right = (input_tensor(rng, shape, dtype) for shape in operands(name, 3, *triple)[:3])
        assert_same_bits_on_any_threads(lambda x=x, a=left, b=right: getattr(torch, name)(0.3, x, 0.7, a, b))


def test_a_factor_of_zero_hides_nan():
    ones, nans = tensor(np.ones((3, 3))), tensor(np.full((3, 3), np.nan))
    assert_equal(torch.addmm(0, nans, 1, ones, ones), np.full((3, 3), 3.0))
    assert_equal(torch.addmm(2, ones, 0, nans, ones), np.full((3, 3), 2.0))


def test_a_single_number_is_beta_for_the_function_and_alpha_for_the_method():
    x, a = np.array([[1.0, 2], [3, 4]]), np.array([[0.0, 1], [5, 2]])
    assert_equal(torch.addmm(2, tensor(x), tensor(a), tensor(a)), 2 * x + a @ a)
    assert_equal(tensor(x).addmm(2, tensor(a), tensor(a)), x + 2 * a @ a)
    assert_equal(tensor(x).addmm(3, 2, tensor(a), tensor(a)), 3 * x + 2 * a @ a)
    assert_equal(tensor(a).addmm(tensor(x), 2, tensor(a), tensor(a)), x + 2 * a @ a)


def test_the_result_may_be_an_input():
    rng = np.random.default_rng(2)
    a, b = order_free_array(rng, (70, 70), "f8"), order_free_array(rng, (70, 90), "f8")
    x = tensor(a)
    assert_equal(torch.addmm(x, x.t(), x, x), a.T + a @ a)
    x = tensor(a)
    assert_equal(x.mm(x, tensor(b)), a @ b)


def test_an_expanded_result_is_added_to_once():
    x = tensor([[1.0, 2]]).expand(9, 2)
    assert_equal(x.addmm(tensor(np.ones((9, 3))), tensor(np.ones((3, 2)))), np.array([[4.0, 5]] * 9))


def test_th_baddbmm():
    a = np.arange(8.0).reshape(2, 2, 2)
    result = tensor([])
    TH.baddbmm(result, 2, tensor(a), 3, tensor(a), tensor(a))
    assert_equal(result, 2 * a + 3 * a @ a)


@given(generators, dtypes, SHAPES, st.booleans())
def test_dot(rng, dtype, shape, same_shape):
    x, y = (
        input_tensor(rng, shape, dtype, order_free_array),
        input_tensor(rng, shape if same_shape else shape[::-1], dtype, order_free_array),
    )
    assert x.dot(y) == np.dot(np.array(x).ravel(), np.array(y).ravel())


def test_dot_sums_floats_in_double_and_repeatably():
    x = tensor(np.random.default_rng(3).random(300_001), "f4")
    assert x.dot(x) == pytest.approx(np.square(np.array(x, "f8")).sum(), rel=1e-12)
    assert_same_bits_on_any_threads(lambda: x.dot(x))
    assert tensor([]).dot(tensor([])) == 0


@given(generators, dtypes, sizes, sizes, sizes)
def test_match(rng, dtype, n, m, k):
    x, y = input_tensor(rng, (n, k, 2), dtype, order_free_array), input_tensor(rng, (m, 2 * k), dtype, order_free_array)
    gaps = np.array(x).reshape(n, 1, -1) - np.array(y)
    assert_equal(torch.match(result_tensor(rng, (n, m), dtype), x, y, 3), 3 * (gaps * gaps).sum(2, dtype))


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("mm", [(2, 3), (2, 3)]),
        ("mm", [(2, 3), (3,)]),
        ("mv", [(2, 3), (2,)]),
        ("bmm", [(2, 3, 3), (3, 3, 3)]),
        ("addmm", [(3, 2), (2, 3), (3, 3)]),
        ("addr", [(3, 2), (2,), (3,)]),
        ("addbmm", [(2, 2), (2, 2, 3), (2, 2, 2)]),
        ("match", [(2, 3), (2, 4)]),
        ("match", [(0,), (0,)]),
        ("dot", [(3,)]),
    ],
)
def test_a_refused_call_leaves_the_result(name, shapes):
    result = tensor([7.0])
    with pytest.raises(TorchError, match=name):
        getattr(torch, name)(result, *(tensor(np.ones(shape)) for shape in shapes))
    assert_equal(result, np.array([7.0]))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", range(8))
def test_products_large_enough_for_blas(case, dtype):
    rng = np.random.default_rng(case)

    def matrix(rows, columns, transposed):
        stored = order_free_array(rng, (columns, rows + 3) if transposed else (rows, columns + 3), dtype)
        x = tensor(stored).narrow(2, 2, stored.shape[1] - 3)
        return x.t() if transposed else x

    left, right, result = matrix(530, 250, case & 1), matrix(250, 521, case & 2), matrix(530, 521, case & 4)
    addend, beta = [(result, 2), (matrix(1, 521, False).expand(530, 521), 1), (result.clone().fill(np.nan), 0)][
        case % 3
    ]
    expected = 3 * np.array(left) @ np.array(right) + (beta * np.array(addend) if beta else 0)
    assert_equal(torch.addmm(result, beta, addend, 3, left, right), expected)
    left.normal()
    assert_same_bits_on_any_threads(lambda: left * right)


@pytest.mark.parametrize("dtype", [*FLOATS, "int16"])
@pytest.mark.parametrize("few", [2, 3, 4, 5, 6, 7, 25])
def test_a_few_rows_or_columns_in_each_layout(few, dtype):
    rng = np.random.default_rng(few)
    for n, m in ((few, 147), (147, few)):
        left, right = order_free_array(rng, (n, 301), dtype), order_free_array(rng, (301, m), dtype)
        for a in (tensor(left), tensor(left.T.copy()).t()):
            for b in (tensor(right), tensor(right.T.copy()).t()):
                assert_equal(a * b, left @ right)
