import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import NUMBERS, SMALL_SHAPES, assert_equal, generators, input_tensor, laid_out, random_array, tensor
from torchlegacy import TorchError, torch


@given(generators, SMALL_SHAPES, st.sampled_from(NUMBERS))
def test_elements_come_as_python_numbers_in_row_major_order(rng, shape, dtype):
    x = laid_out(rng, random_array(rng, shape, dtype))
    y, z = input_tensor(rng, shape[::-1], dtype), input_tensor(rng, shape, dtype)
    expected, seen = list(zip(*[np.ravel(each).tolist() for each in (x, y, z)], strict=True)), []
    assert x.map2(y, z, lambda *numbers: seen.append(numbers)) is x
    assert seen == expected
    assert type(seen[0][0]) is type(expected[0][0])
    assert_equal(x.map(y, lambda _, b: b), np.reshape(y, shape))


def test_what_a_function_may_return():
    returned = iter([None, False, True, 0, 2.9, np.float32(4)])
    assert_equal(tensor([7] * 6).apply(lambda _: next(returned)), np.array([7, 7, 1, 0, 2, 4]))
    with pytest.raises(TorchError, match="number or None, got table"):
        torch.ones(1).apply(lambda _: [])


def test_an_exception_passes_through():
    x = tensor([2.0, 0.0, 4.0])
    with pytest.raises(ZeroDivisionError):
        x.apply(lambda value: 1 / value)
    assert_equal(x, np.array([0.5, 0, 4]))


def test_the_function_may_grow_or_drop_the_tensor():
    x = tensor([1, 2, 3])
    x.apply(lambda value: x.resize(100_000) and value * 2)
    assert_equal(x.narrow(1, 1, 3), np.array([2, 4, 6]))
    x, seen = tensor([1, 2, 3]), []
    x.apply(lambda value: x.set() and seen.append(value))
    assert seen == [1, 2, 3]


def test_a_storage_that_shrinks_is_noticed():
    x = torch.ones(1000)
    with pytest.raises(TorchError, match="elements of its storage"):
        x.apply(lambda value: x.storage().resize(1) and value)


def test_counts_must_agree():
    with pytest.raises(TorchError, match="same number of elements"):
        torch.ones(3).map(torch.ones(2), max)
