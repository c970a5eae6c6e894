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
    result_tensor,
    tensor,
)
from torchlegacy import TorchError, torch

seeds = st.integers(0, 2**32 - 1)


class Stream:
    """Seeds the default generator, and follows it with NumPy's Mersenne Twister."""

    def __init__(self, seed):
        torch.manualSeed(seed)
        self.twister = np.random.RandomState(seed)

    def words(self, shape):
        return self.twister.randint(0, 2**32, shape, np.uint32).astype("i8")

    def fractions(self, shape):
        return self.words(shape) / 2**32

    def normals(self, count):
        turn, tail = self.fractions(((count + 1) // 2, 2)).T
        circle = np.stack([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)], 1)
        return (np.sqrt(-2 * np.log(1 - tail))[:, None] * circle).ravel()[:count]

    def assert_in_step(self):
        assert torch.random() == self.words(1)[0]


def blank(rng, shape, dtype):
    return laid_out(rng, np.zeros(shape, dtype))


@given(generators, seeds, SHAPES, st.sampled_from(FLOATS))
def test_uniform_follows_the_stream_in_row_major_order(rng, seed, shape, dtype):
    stream, (low, high) = Stream(seed), np.array([-0.1, 2.7], dtype).tolist()
    assert torch.uniform(-0.1, 2.7) == stream.fractions(1)[0] * (2.7 + 0.1) - 0.1
    expected = stream.fractions(shape) * (high - low) + low
    assert_equal(blank(rng, shape, dtype).uniform(-0.1, 2.7), expected.astype(dtype))
    stream.assert_in_step()


@given(generators, seeds, SHAPES, st.integers(0, 3))
def test_normal_pairs_carry_over_between_calls(rng, seed, shape, before):
    stream = Stream(seed)
    drawn = [torch.normal() for _ in range(before)]
    drawn = np.concatenate([drawn, np.ravel(blank(rng, shape, "f8").normal()), [torch.normal()]])
    np.testing.assert_allclose(drawn, stream.normals(len(drawn)), rtol=1e-15)
    stream.assert_in_step()


def test_numbers_and_tensors_get_the_same_bits():
    torch.manualSeed(3)
    singly = [torch.normal(1, 2) for _ in range(1500)]
    torch.manualSeed(3)
    assert_equal(torch.Tensor(1500).normal(1, 2), np.array(singly))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "parameters", "reference"),
    [
        ("exponential", (2.5,), lambda stream, n: -np.log(1 - stream.fractions(n)) / 2.5),
        ("cauchy", (1, 0.5), lambda stream, n: 1 + 0.5 * np.tan(np.pi * (stream.fractions(n) - 0.5))),
        ("normal", (3, 0.25), lambda stream, n: 3 + 0.25 * stream.normals(n)),
        ("logNormal", (), lambda stream, n: np.exp(1 + 2 * stream.normals(n))),
        ("geometric", (0.9,), lambda stream, n: np.trunc(np.log(1 - stream.fractions(n)) / np.log(0.9)) + 1),
    ],
)
def test_distributions(name, parameters, reference, dtype):
    stream = Stream(11)
    x = getattr(tensor(np.zeros(5000), dtype), name)(*parameters)
    np.testing.assert_allclose(x, reference(stream, 5000), rtol=20 * np.finfo(dtype).eps, atol=1e-15)
    stream.assert_in_step()


@given(generators, seeds, SHAPES, st.sampled_from(NUMBERS), st.sampled_from([0, 0.3, 0.5, 1, *FLOATS]))
def test_bernoulli(rng, seed, shape, dtype, p):
    if p in FLOATS:
        p = input_tensor(rng, shape, p, lambda rng, shape, dtype: rng.random(shape, dtype))
    stream = Stream(seed)
    assert_equal(blank(rng, shape, dtype).bernoulli(p), (stream.fractions(shape) <= np.asarray(p)).astype(dtype))
    stream.assert_in_step()


@given(generators, seeds, st.sampled_from(NUMBERS), st.integers(-(2**40), 2**40), st.integers(1, 2**34))
def test_integers_within_bounds(rng, seed, dtype, low, span):
    stream = Stream(seed)
    assert torch.random(low, low + span - 1) == stream.words(1)[0] % span + low
    x = blank(rng, (30, 50), dtype).random(low, low + span - 1)
    assert_equal(x, (stream.words((30, 50)) % span + low).astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "span"), [*zip(NUMBERS, [256, 128, 2**15, 2**31, 2**32, 2**24 + 1, 2**32], strict=True)]
)
def test_integers_without_bounds(dtype, span):
    stream = Stream(5)
    assert_equal(tensor(np.zeros(700), dtype).random(), (stream.words(700) % span).astype(dtype))


@given(generators, seeds, st.sampled_from([1, 2, 9, 513, 1200]), st.sampled_from(NUMBERS))
def test_randperm(rng, seed, n, dtype):
    stream, expected = Stream(seed), np.arange(1, n + 1)
    for i, word in enumerate(stream.words(n - 1)):
        j = i + word % (n - i)
        expected[i], expected[j] = expected[j], expected[i]
    assert_equal(result_tensor(rng, (n,), dtype).randperm(n), expected.astype(dtype))
    stream.assert_in_step()


@given(generators, seeds, st.sampled_from([(1, 1), (3, 7), (90, 500)]), st.sampled_from(FLOATS))
def test_multinomial_with_replacement(rng, seed, shape, dtype):
    weights = input_tensor(rng, shape, dtype, lambda rng, shape, dtype: rng.random(shape, dtype))
    stream, sums = Stream(seed), np.cumsum(np.array(weights), 1, "f8")
    expected = [np.searchsorted(row / row[-1], stream.fractions(20)) + 1 for row in sums]
    assert_equal(torch.multinomial(result_tensor(rng, (shape[0], 20), "i8"), weights, 20, True), np.array(expected))
    stream.assert_in_step()


def test_multinomial_without_replacement_draws_each_category_once():
    weights = torch.rand(60, 200).add(0.1)

    def draw():
        torch.manualSeed(1)
        return torch.multinomial(weights, 200)

    assert_equal(np.sort(draw()), np.tile(np.arange(1, 201), (60, 1)))
    assert_same_bits_on_any_threads(draw)


@pytest.mark.parametrize("dtype", FLOATS)
def test_alias_method_draws_in_proportion(dtype):
    weights = np.array([10, 0, 1, 3, 6], dtype)
    torch.manualSeed(2)
    picks = torch.multinomialAlias(torch.LongTensor(200, 500), torch.multinomialAliasSetup(tensor(weights)))
    counts = np.bincount(np.ravel(picks))
    assert counts[0] == counts[2] == 0
    np.testing.assert_allclose(counts[1:] / 1e5, weights / 20, atol=0.005)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.normal(0, 0),
        lambda x: x.logNormal(0, float("nan")),
        lambda x: x.bernoulli(1.5),
        lambda x: x.bernoulli(tensor([0.5, 0.5, float("nan")])),
        lambda x: x.bernoulli(tensor([0.5, 0.5])),
        lambda x: x.geometric(10**400),
        lambda x: x.random(3, 2),
        lambda x: x.random(0),
        lambda x: x.randperm(0),
        lambda x: x.randperm(2**62),
        lambda x: x.rand(2**40, 2**40),
        lambda x: x.long().uniform(),
        lambda x: torch.multinomial(x, 4),
        lambda x: torch.multinomial(x, 0),
        lambda x: torch.multinomial(x.new(), 1),
        lambda x: torch.multinomial(tensor([[1.0, 1], [0, 0]]), 1),
        lambda x: torch.multinomialAliasSetup(x.new()),
        lambda x: torch.multinomialAliasSetup(tensor([2.0, -1])),
        lambda x: torch.multinomialAlias(x.long(), [x.long(), x.new(2)]),
        lambda x: torch.multinomialAlias(x.long(), [x, x]),
    ],
)
def test_a_refused_call_draws_and_changes_nothing(call):
    stream, x = Stream(1), tensor([1.0, 2, 3])
    with pytest.raises(TorchError):
        call(x)
    assert_equal(x, np.array([1.0, 2, 3]))
    stream.assert_in_step()
