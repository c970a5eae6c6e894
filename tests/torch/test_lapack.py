"""Solvers and factorisations, checked by the equations that define them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from tests.support import FLOATS, assert_equal, generators, laid_out, random_array, result_tensor, tensor
from torchlegacy import TorchError, torch

dtypes = st.sampled_from(FLOATS)
sizes = st.sampled_from([1, 2, 3, 7, 40, 70])
halves = st.sampled_from("UL")


def assert_near(x, expected):
    x = np.asarray(x)
    assert x.shape == expected.shape
    np.testing.assert_allclose(x, expected, rtol=0, atol=2000 * np.finfo(x.dtype).eps * max(1, abs(expected).max()))


def well_conditioned(rng, shape, dtype):
    return random_array(rng, shape, dtype) + np.eye(*shape, dtype=dtype) * (6 + max(shape))


def positive_definite(rng, n, dtype):
    a = well_conditioned(rng, (n, n), dtype)
    return a @ a.T


def call(name, rng, *arguments):
    returned = getattr(torch, name)(*(laid_out(rng, x) if isinstance(x, np.ndarray) else x for x in arguments))
    return [np.asarray(x) for x in returned] if isinstance(returned, tuple) else np.asarray(returned)


@given(generators, dtypes, sizes, sizes)
def test_square_systems(rng, dtype, n, columns):
    a, b = well_conditioned(rng, (n, n), dtype), random_array(rng, (n, columns), dtype)
    assert_near(a @ call("gesv", rng, b, a)[0], b)
    assert_near(a @ call("gesv", rng, b[:, 0], a)[0], b[:, :1])
    assert_near(a @ np.asarray(torch.inverse(result_tensor(rng, (n, n), dtype), tensor(a))), np.eye(n))
    assert_near(np.triu(a) @ call("trtrs", rng, b, a)[0], b)
    assert_near(np.tril(a).T @ call("trtrs", rng, b, a, "L", "T")[0], b)


@given(generators, dtypes, sizes, sizes)
def test_least_squares(rng, dtype, rows, columns):
    a, b = well_conditioned(rng, (rows, columns), dtype), random_array(rng, (rows, 2), dtype)
    expected = np.linalg.lstsq(a, b)[0]
    assert_near(call("gels", rng, b, a)[0], expected)
    x, factors = tensor(b), tensor(a)
    assert_near(torch.gels(x, factors, x, factors)[0], expected)


@given(generators, dtypes, sizes, halves)
def test_cholesky(rng, dtype, n, uplo):
    a, b = positive_definite(rng, n, dtype), random_array(rng, (n, 2), dtype)
    factor = call("potrf", rng, a, uplo)
    assert_near(factor, np.linalg.cholesky(a, upper=uplo == "U"))
    assert_near(a @ call("potrs", rng, b, factor, uplo), b)
    assert_near(a @ call("potri", rng, factor, uplo), np.eye(n))
    factor, pivots = call("pstrf", rng, a, uplo)
    assert_near(factor, np.linalg.cholesky(a[np.ix_(pivots - 1, pivots - 1)], upper=uplo == "U"))


@given(generators, dtypes, sizes, halves)
def test_eigenvalues(rng, dtype, n, uplo):
    a = random_array(rng, (n, n), dtype)
    half = np.triu(a) if uplo == "U" else np.tril(a)
    values, vectors = call("symeig", rng, a, "V", uplo)
    assert_near(vectors * values @ vectors.T, half + half.T - np.diag(np.diag(a)))
    assert_near(call("symeig", rng, a, "N", uplo)[0], values)
    values, vectors = call("eig", rng, a, "V")
    # A complex pair's vectors come as a real and an imaginary column.
    blocks = np.diag(values[:, 0]) + np.diag(values[:-1, 1].clip(0), 1) + np.diag(values[1:, 1].clip(None, 0), -1)
    assert_near(a @ vectors, vectors @ blocks)
    assert call("eig", rng, a)[1].size == 0


@given(generators, dtypes, sizes, sizes, st.sampled_from("SA"))
def test_svd(rng, dtype, rows, columns, job):
    a = random_array(rng, (rows, columns), dtype)
    u, s, v = call("svd", rng, a, job)
    assert (u.shape[1], v.shape[1]) == ((rows, columns) if job == "A" else (len(s), len(s)))
    assert_near(u[:, : len(s)] * s @ v[:, : len(s)].T, a)
    assert_near(v.T @ v, np.eye(v.shape[1]))


@given(generators, dtypes, sizes, sizes)
def test_qr(rng, dtype, rows, columns):
    a = random_array(rng, (rows, columns), dtype)
    q, r = call("qr", rng, a)
    assert_near(q @ r, a)
    assert_near(q.T @ q, np.eye(len(r)))
    assert_equal(r, np.triu(r))
    reflectors, tau = call("geqrf", rng, a)
    assert_near(call("orgqr", rng, reflectors, tau)[:, : len(r)], q)
    assert_near(call("ormqr", rng, reflectors, tau, np.triu(reflectors)), a)
    assert_near(call("ormqr", rng, reflectors, tau, np.triu(reflectors).T, "R", "T"), a.T)


def test_results_have_torch7s_strides():
    a, b = tensor(well_conditioned(np.random.default_rng(0), (5, 3), "f8")), tensor(np.ones((5, 2)))
    strides = [[tuple(x.stride()) for x in results] for results in (torch.svd(a), torch.qr(a), torch.gels(b, a))]
    assert strides == [[(1, 5), (1,), (3, 1)], [(1, 5), (3, 1)], [(1, 5), (1, 5)]]


@pytest.mark.parametrize(
    ("name", "results", "inputs", "message"),
    [
        ("gesv", 2, [np.ones((2, 1)), np.ones((2, 2))], r"U\(2,2\) is zero"),
        ("gesv", 2, [np.ones((3, 1)), np.eye(2)], "2 rows"),
        ("gels", 2, [np.ones((3, 1)), np.zeros((3, 2)) + np.eye(3, 1) * [1, 0]], "full rank"),
        ("inverse", 1, [np.ones((2, 3))], "square"),
        ("potrf", 1, [-np.eye(2)], "order 1"),
        ("svd", 3, [np.full((3, 3), np.inf)], "finite"),
        ("svd", 1, [np.eye(2)], "expected one of"),
        ("eig", 2, [np.full((3, 3), np.nan)], "finite"),
        ("qr", 2, [np.ones(0)], "matrix"),
        ("orgqr", 1, [np.ones((3, 2)), np.ones(3)], "at most 2"),
        ("ormqr", 1, [np.ones((3, 2)), np.ones(2), np.ones((2, 2))], "3 rows"),
    ],
)
def test_a_refused_call_leaves_the_results(name, results, inputs, message):
    result = tensor([7.0])
    with pytest.raises(TorchError, match=message):
        getattr(torch, name)(*[result] * results, *map(tensor, inputs))
    assert_equal(result, np.array([7.0]))


def test_blas_threads_are_left_as_they_were():
    a = tensor(positive_definite(np.random.default_rng(1), 150, "f8"))
    expected = np.array(torch.inverse(a))
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        for inverse in pool.map(torch.inverse, [a] * 12):
            assert_equal(inverse, expected)
        assert threadpool_info() == before
