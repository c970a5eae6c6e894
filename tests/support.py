"""Strategies and checks that the tests share."""

import numpy as np
from hypothesis import strategies as st

from torchlegacy import torch

DTYPES = {"Byte": "u1", "Char": "i1", "Short": "i2", "Int": "i4", "Long": "i8", "Float": "f4", "Double": "f8"}
INTEGERS = ("u1", "i1", "i2", "i4", "i8")
FLOATS = ("f4", "f8")
NUMBERS = INTEGERS + FLOATS

# Around the widths of vectors and of packed chunks, and beyond the size at which threads start.
SMALL_SHAPES = st.lists(st.integers(1, 6), min_size=1, max_size=4).map(tuple)
MEDIUM_SHAPES = st.sampled_from([(15,), (64,), (65,), (513,), (3, 70), (70, 3), (33, 47), (9, 17, 40), (2, 130, 9)])
LARGE_SHAPES = st.sampled_from([(140_001,), (301, 467), (5, 30_011), (30_011, 5), (7, 150, 131)])
SHAPES = st.one_of(SMALL_SHAPES, MEDIUM_SHAPES, LARGE_SHAPES)

generators = st.integers(0, 2**32).map(np.random.default_rng)


def tensor(values, dtype=None):
    """A contiguous tensor that owns a copy of the values."""
    return torch.from_numpy(np.array(values, dtype, order="C")).clone()


def random_array(rng, shape, dtype):
    """Normal numbers, or integers from the type's whole range."""
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def order_free_array(rng, shape, dtype):
    """Values whose sums of products are the same in any order: small whole floats, or any integers."""
    return rng.integers(-4, 5, shape).astype(dtype) if dtype in FLOATS else random_array(rng, shape, dtype)


def laid_out(rng, array):
    """A tensor with the array's values, in a random layout: contiguous, permuted, narrowed or stepped."""
    if rng.random() < 0.25:
        return tensor(array)
    order = rng.permutation(array.ndim) if rng.random() < 0.6 else np.arange(array.ndim)
    sizes = np.array(array.shape)[order]
    steps, margins = rng.choice([1, 1, 1, 2], array.ndim), rng.choice([0, 0, 1, 3], array.ndim)
    base = np.zeros(sizes * steps + margins, array.dtype)
    view = base[tuple(slice(margin, None, step) for margin, step in zip(margins, steps, strict=True))]
    view = view.transpose(np.argsort(order))
    view[...] = array
    return torch.from_numpy(view)


def input_tensor(rng, shape, dtype, values=random_array):
    """A tensor to read from: in a random layout, and sometimes expanded. `np.array(x)` gives its values."""
    stored = tuple(1 if rng.random() < 0.1 else size for size in shape)
    x = laid_out(rng, values(rng, stored, dtype))
    return x if stored == tuple(shape) else x.expand(*shape)


def result_tensor(rng, shape, dtype):
    """A tensor to write to: empty, or of the right shape in a random layout."""
    return tensor([], dtype) if rng.random() < 0.3 else laid_out(rng, random_array(rng, shape, dtype))


def assert_equal(x, expected):
    np.testing.assert_array_equal(np.asarray(x), expected, strict=True)


def assert_same_bits_on_any_threads(compute):
    """`compute` returns a number, a tensor or a tuple of them."""
    outcomes = []
    for threads in (1, 2, 5):
        torch.setnumthreads(threads)
        returned = compute()
        outcomes.append([np.array(x).tobytes() for x in (returned if isinstance(returned, tuple) else (returned,))])
    assert outcomes[0] == outcomes[1] == outcomes[2]
