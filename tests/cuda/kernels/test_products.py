"""Matrix products, dot products and distances against the CPU's."""

import sys

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cuda.support import SHAPES, assert_same, on_gpu
from tests.support import FLOATS, NUMBERS, generators, input_tensor, laid_out, order_free_array, random_array, tensor
from torchlegacy import TorchError, torch
from torchlegacy._cuda import cublas

# The dimensions of the result and of the two factors.
PRODUCTS = {
    "addmv": ("n", "nk", "k"),
    "addmm": ("nm", "nk", "km"),
    "addr": ("nm", "n", "m"),
    "addbmm": ("nm", "bnk", "bkm"),
    "baddbmm": ("bnm", "bnk", "bkm"),
}


def check_product(name, rng, dtype):
    sizes = dict(zip("bnkm", rng.choice([1, 1, 2, 3, 5, 19], 4).tolist(), strict=True))
    shapes = [tuple(sizes[letter] for letter in letters) for letters in PRODUCTS[name]]
    addend, left, right = (input_tensor(rng, shape, dtype, order_free_array) for shape in shapes)
    expected = laid_out(rng, order_free_array(rng, shapes[0], dtype))
    result, in_place = on_gpu(expected), rng.random() < 0.4
    beta, alpha = rng.choice([0, 1, 2, 3], 2).tolist()
    getattr(torch, name)(result, beta, result if in_place else on_gpu(addend), alpha, on_gpu(left), on_gpu(right))
    getattr(torch, name)(expected, beta, expected if in_place else addend, alpha, left, right)
    assert_same(result, expected)
    assert_same(np.asarray(result.storage()), np.asarray(expected.storage()))


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_in_any_layout(name):
    rng = np.random.default_rng(0)
    for dtype in NUMBERS * 3 + FLOATS * 25:
        check_product(name, rng, dtype)


@pytest.mark.parametrize("name", PRODUCTS)
def test_sizes_beyond_an_int_are_cut(name, monkeypatch):
    rng, gemm = np.random.default_rng(1), cublas._gemm

    def limited(result, beta, alpha, left, right):
        assert max(*left._shape, *right._shape) <= 7
        gemm(result, beta, alpha, left, right)

    monkeypatch.setattr(cublas, "LARGEST", 7)
    monkeypatch.setattr(cublas, "_gemm", limited)
    for _ in range(15):
        check_product(name, rng, "f4")


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_factor_of_zero_hides_nan(dtype):
    def filled(value):
        return on_gpu(tensor(np.full((3, 3), value), dtype))

    assert_same(filled(np.nan).addmm(0, 2, filled(1), filled(1)), np.full((3, 3), 6, dtype))
    assert_same(filled(1).addmm(2, 0, filled(np.nan), filled(np.inf)), np.full((3, 3), 2, dtype))
    assert_same(filled(np.nan).addmm(0, 0, filled(np.nan), filled(1)), np.zeros((3, 3), dtype))
    assert np.isnan(np.asarray(filled(1).addmm(filled(np.nan), filled(0)))).all()


@pytest.mark.parametrize("dtype", ["f4", "i4"])
@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x.addmm(x, x),
        lambda x: x.mm(x.t(), x),
        lambda x: x.addmm(2, x.t(), 3, x.clone(), x.clone()),
        lambda x: x[[1, 3],].addmm(2, x[[2, 4],], 1, x[[1, 3],].clone(), x.clone()),
        lambda x: x[1].addmv(x, x[2]),
        lambda x: x[[1, 1],].expand(4, 4).addmm(x.clone(), x.clone()),
    ],
)
def test_a_result_that_overlaps(compute, dtype):
    expected = tensor(order_free_array(np.random.default_rng(2), (4, 4), dtype))
    x = on_gpu(expected)
    compute(x)
    compute(expected)
    assert_same(x, expected)


def test_transposed_narrowed_and_repeated_matrices_are_not_copied(monkeypatch):
    x, y, result = (on_gpu(torch.randn(3, 6, 6).narrow(3, 2, 4).narrow(2, 1, 4)) for _ in range(3))
    monkeypatch.delattr(cublas, "clone")
    left, right = x.transpose(2, 3), y.narrow(1, 1, 1).expand(3, 4, 4)
    assert_same(result.transpose(2, 3).bmm(left, right), np.asarray(left) @ np.asarray(right), 16)


def test_the_modes_of_the_shared_handle_neither_matter_nor_change():
    library, handle = cublas.library(), cupy.cuda.Device().cublas_handle
    x = tensor(np.eye(64) * (1 + 2**-20), "f4")
    library.setPointerMode(handle, 1)
    library.setMathMode(handle, 3)  # TF32
    try:
        assert_same(on_gpu(x) * on_gpu(x), x * x)
        assert (library.getPointerMode(handle), library.getMathMode(handle)) == (1, 3)
    finally:
        library.setPointerMode(handle, 0)
        library.setMathMode(handle, 0)


def test_a_missing_cublas_is_explained(monkeypatch):
    x, result = on_gpu(torch.ones(2, 2)), on_gpu(torch.zeros(2, 2))
    monkeypatch.setitem(sys.modules, "cupy_backends.cuda.libs", None)
    with pytest.raises(TorchError, match=r"need cuBLAS.*pip install"):
        result.addmm(1, x, 1, x, x)
    assert_same(result, torch.zeros(2, 2))


@given(generators, SHAPES, st.sampled_from(NUMBERS))
def test_dot(rng, shape, dtype):
    x, y = (input_tensor(rng, each, dtype, order_free_array) for each in (shape, shape[::-1]))
    got, expected = on_gpu(x).dot(on_gpu(y)), x.dot(y)
    assert (got, type(got)) == (expected, type(expected))


def test_dot_sums_in_double_and_takes_empty_tensors():
    x = on_gpu(tensor([2**20, 1, 2**-3], "f4"))
    assert x.dot(x) == 2**40 + 1 + 2**-6
    assert x.new().dot(x.new()) == 0


@pytest.mark.parametrize("dtype", NUMBERS)
def test_match(dtype):
    rng = np.random.default_rng(3)
    for length in (1, 5, 70):
        x, y = (laid_out(rng, random_array(rng, (rows, length), dtype)) for rows in (4, 7))
        result, expected = on_gpu(x.new()), x.new()
        torch.match(result, on_gpu(x), on_gpu(y), 3)
        torch.match(expected, x, y, 3)
        assert_same(result, expected, 8)
