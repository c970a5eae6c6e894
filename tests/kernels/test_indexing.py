import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import (
    NUMBERS,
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
from torchlegacy import TorchError, torch

dtypes = st.sampled_from(NUMBERS)


def indices(rng, shape, size):
    return input_tensor(rng, shape, "i8", lambda rng, shape, _: rng.integers(1, size + 1, shape))


def along_a_dimension(rng, shape):
    """A dimension, and the shape with another size there."""
    dim = int(rng.integers(len(shape)))
    return dim, (*shape[:dim], int(rng.integers(1, shape[dim] * 3 // 2 + 2)), *shape[dim + 1 :])


def subscripts(index, dim):
    grid = list(np.indices(index._shape, sparse=True))
    grid[dim] = np.array(index) - 1
    return tuple(np.ravel(axis) for axis in np.broadcast_arrays(*grid))


@given(generators, SHAPES, dtypes)
def test_index(rng, shape, dtype):
    dim, picked = along_a_dimension(rng, shape)
    x, index = input_tensor(rng, shape, dtype), indices(rng, (picked[dim],), shape[dim])
    result = result_tensor(rng, picked, dtype).index(x, dim + 1, index)
    assert_equal(result, np.take(np.array(x), np.array(index) - 1, dim))


@given(generators, SHAPES, dtypes)
def test_writing_slices(rng, shape, dtype):
    dim, picked = along_a_dimension(rng, shape)
    expected = random_array(rng, shape, dtype)
    x, source = laid_out(rng, expected), input_tensor(rng, picked, dtype)
    index = indices(rng, (picked[dim],), shape[dim])
    where = (slice(None),) * dim + (np.array(index) - 1,)
    np.add.at(expected, where, np.array(source))
    assert_equal(x.indexAdd(dim + 1, index, source), expected)
    expected[where] = 7
    assert_equal(x.indexFill(dim + 1, index, 7), expected)
    spread = torch.from_numpy(np.broadcast_to(np.reshape(index, [-1] + [1] * (len(shape) - dim - 1)), picked).copy())
    expected[subscripts(spread, dim)] = np.ravel(source)
    assert_equal(x.indexCopy(dim + 1, index, source), expected)


@given(generators, SHAPES, dtypes)
def test_gather_and_scatter(rng, shape, dtype):
    dim, picked = along_a_dimension(rng, shape)
    expected = random_array(rng, shape, dtype)
    x, source, index = laid_out(rng, expected), input_tensor(rng, picked, dtype), indices(rng, picked, shape[dim])
    where = subscripts(index, dim)
    assert_equal(torch.gather(result_tensor(rng, picked, dtype), x, dim + 1, index), expected[where].reshape(picked))
    expected[where] = np.ravel(source)
    assert_equal(x.scatter(dim + 1, index, source), expected)
    expected[where] = 7
    assert_equal(x.scatter(dim + 1, index, 7), expected)


@pytest.mark.parametrize(("shape", "dim"), [((400, 500), 1), ((400, 500), 2), ((9, 70, 300), 2), ((200_000,), 1)])
def test_repeated_indices_on_any_threads(shape, dim):
    rng = np.random.default_rng(0)
    source = tensor(random_array(rng, shape, "f4"))
    slices, elements = tensor(rng.integers(1, 4, shape[dim - 1])), tensor(rng.integers(1, 4, shape))
    assert_same_bits_on_any_threads(
        lambda: (source.clone().indexAdd(dim, slices, source), source.clone().scatter(dim, elements, source))
    )


def test_slices_need_only_equal_counts():
    source = np.arange(12.0).reshape(6, 2)
    x = torch.zeros(2, 3, 3).indexCopy(2, tensor([3, 1]), tensor(source))
    assert_equal(x.select(2, 3), source[:, 0].reshape(2, 3))
    assert_equal(x.select(2, 1), source[:, 1].reshape(2, 3))


def test_an_input_may_be_the_result():
    x = tensor([3, 1, 2])
    assert_equal(x.indexAdd(1, x, x), np.array([4, 3, 5]))
    assert_equal(x.index(x, 1, tensor([3, 2, 1] * 20)), np.array([5, 3, 4] * 20))
    assert_equal(x.gather(tensor([10, 20, 30, 40, 50]), 1, x), np.array([50, 30, 40] * 20))


def test_adding_into_an_expanded_tensor_accumulates():
    total = torch.zeros(1, 1)
    total.expand(300, 400).indexAdd(1, torch.range(1, 300).long(), torch.ones(300, 400))
    assert total[1, 1] == 120_000


def test_gather_keeps_the_rest_of_a_longer_result():
    assert_equal(torch.gather(tensor([0, 0, 9]), tensor([5, 6]), 1, tensor([2, 1])), np.array([6, 5, 9]))


@pytest.mark.parametrize("stray", [0, -1, 4, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, index: x.index(x.clone(), 1, index),
        lambda x, index: x.indexFill(1, index, 9),
        lambda x, index: x.indexCopy(1, index, index.double()),
        lambda x, index: x.indexAdd(1, index, index.double()),
        lambda x, index: x.gather(x.clone(), 1, index),
        lambda x, index: x.scatter(1, index, 9),
        lambda x, index: x.scatter(1, index, index.double()),
    ],
)
def test_indices_are_checked_before_anything_is_written(call, stray):
    x = torch.zeros(3)
    with pytest.raises(IndexError, match=f"index {stray} is out of range") as caught:
        call(x, tensor([1] * 700 + [stray]))
    assert ("count from 1" in str(caught.value)) == (stray == 0)
    assert_equal(x, np.zeros(3))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.index(1, torch.LongTensor()),
        lambda x: x.index(1, tensor([[1]])),
        lambda x: x.index(3, tensor([1])),
        lambda x: x.index(x.new(), 1, tensor([1])),
        lambda x: x.indexCopy(1, tensor([1]), torch.ones(2, 3)),
        lambda x: x.indexCopy(2, tensor([1]), torch.ones(1)),
        lambda x: x.indexAdd(1, tensor([1]), torch.ones(1, 2)),
        lambda x: x.gather(1, tensor([[1, 1]])),
        lambda x: x.scatter(1, tensor([1]), 1),
        lambda x: x.scatter(2, tensor([[1, 2], [1, 2]]), torch.ones(2, 1)),
    ],
)
def test_sizes_that_do_not_fit(call):
    x = torch.zeros(2, 3)
    with pytest.raises(TorchError):
        call(x)
    assert_equal(x, np.zeros((2, 3)))


@pytest.mark.parametrize(("dtype", "width"), [("u1", 64), ("u1", 2101), ("f4", 17), ("f8", 700)])
def test_rows_of_a_table_beyond_the_near_caches(dtype, width):
    rng = np.random.default_rng(0)
    table = random_array(rng, (3_000_000 // (width * np.dtype(dtype).itemsize), width + 3), dtype)
    rows = rng.integers(len(table), size=3001)
    picked = tensor(table).narrow(2, 2, width).index(1, tensor(rows + 1))
    assert_equal(picked, table[rows, 1 : width + 1])
