"""Random numbers on the Cuda types: their distributions, and the generators behind them."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from torchlegacy import TorchError, cutorch, nn, torch
from torchlegacy._cuda.kinds import CUDA_KINDS
from torchlegacy.cutorch import _random

N = 20_001
REALS = [torch.CudaTensor, torch.CudaDoubleTensor]
NUMBERS = [kind.tensor_type for kind in CUDA_KINDS.values() if kind.name != "Half"]
# The seeds are fixed, so a test that passes always does.
UNLIKELY = 1e-3


@pytest.fixture(autouse=True)
def seeded():
    cutorch.manualSeedAll(7)


def assert_frequencies(samples, chances):
    counts = Counter(samples)
    assert counts.keys() <= {value for value, chance in chances.items() if chance}
    observed, expected = np.array([(counts[value], chance) for value, chance in chances.items() if chance]).T
    assert stats.chisquare(observed, expected / expected.sum() * observed.sum()).pvalue > UNLIKELY


@pytest.mark.parametrize("cls", REALS)
@pytest.mark.parametrize(
    ("name", "parameters", "model"),
    [
        ("uniform", (-2, 3), stats.uniform(-2, 5)),
        ("normal", (1, 3), stats.norm(1, 3)),
        ("logNormal", (0.5, 2), stats.lognorm(2, scale=math.exp(0.5))),
        ("exponential", (4,), stats.expon(scale=0.25)),
        ("cauchy", (1, 2), stats.cauchy(1, 2)),
    ],
)
def test_continuous_distributions(cls, name, parameters, model):
    samples = np.asarray(getattr(cls(N), name)(*parameters))
    assert stats.kstest(samples, model.cdf).pvalue > UNLIKELY
    ranks = model.cdf(samples)
    for lag in (1, 2, 3, 4):
        assert abs(np.corrcoef(ranks[lag:], ranks[:-lag])[0, 1]) < 4 / math.sqrt(N)


@pytest.mark.parametrize("cls", NUMBERS)
def test_discrete_distributions(cls):
    assert_frequencies(np.asarray(cls(N).bernoulli(0.3)), {0: 0.7, 1: 0.3})
    assert_frequencies(np.asarray(cls(N).random(3, 9)), dict.fromkeys(range(3, 10), 1))
    capped = np.minimum(np.asarray(cls(N).geometric(0.4)), 4)
    assert_frequencies(capped, {1: 0.6, 2: 0.24, 3: 0.096, 4: 0.064})
    assert (cls(99).bernoulli(0).max(), cls(99).bernoulli(1).min()) == (0, 1)


def test_integers_cover_their_range():
    assert set(np.asarray(torch.CudaByteTensor(N).random())) == set(range(256))
    assert set(np.asarray(torch.CudaTensor(99).random(-2, 0))) == {-2, -1, 0}
    assert set(np.asarray(torch.CudaLongTensor(99).random(2**62, 2**62 + 1))) == {2**62, 2**62 + 1}
    assert 2**31 < torch.CudaLongTensor(99).random().max() < 2**32


@pytest.mark.parametrize("cls", [torch.CudaTensor, torch.CudaByteTensor])
@pytest.mark.parametrize("chance_type", ["cuda", "cudaDouble", "float", "double"])
def test_bernoulli_by_tensor(cls, chance_type):
    chances = getattr(torch.Tensor([[0, 0.2, 1]]), chance_type)().expand(3000, 3)
    never, sometimes, always = np.asarray(cls(3000, 3).bernoulli(chances)).T
    assert (never.max(), always.min()) == (0, 1)
    assert_frequencies(sometimes, {0: 0.8, 1: 0.2})


def test_bernoulli_reads_overlapping_chances_as_they_were():
    x = torch.CudaTensor([0, 1] * 500)
    x.narrow(1, 2, 999).bernoulli(x.narrow(1, 1, 999))
    assert list(x) == [0] + [0, 1] * 499 + [0]


@pytest.mark.parametrize("bad", [-0.5, 1.5, math.nan])
def test_a_bad_chance_is_named_and_changes_nothing(bad):
    x, chances, state = torch.CudaTensor(20, 30).fill(5), torch.CudaTensor(30, 20).fill(0.5).t(), cutorch.getRNGState()
    chances[3, 7], chances[19, 1] = bad, 9
    with pytest.raises(TorchError, match=f"between 0 and 1, got {bad}"):
        x.bernoulli(chances)
    assert x.min() == 5
    assert cutorch.getRNGState().equal(state)


@pytest.mark.parametrize("cls", REALS)
@pytest.mark.parametrize("name", ["uniform", "normal", "bernoulli", "random"])
def test_the_numbers_do_not_depend_on_the_layout(cls, name):
    around = cls(39, 23).fill(-77)
    drawn = []
    for x in (cls(37, 21), cls(21, 37).t(), cls(778).narrow(1, 2, 777), around[[2, 38], [2, 22]]):
        cutorch.manualSeed(1)
        drawn.append(np.asarray(getattr(x, name)()).ravel().tolist())
    assert all(each == drawn[0] for each in drawn)
    assert (np.asarray(around) == -77).sum() == 39 * 23 - 777
    cutorch.manualSeed(1)
    assert getattr(cls(1).expand(777), name)()[1] == drawn[0][-1]
    assert getattr(cls(), name)().nElement() == 0


@pytest.mark.parametrize("cls", NUMBERS[-3:])
def test_randperm(cls):
    order = np.asarray(cls().randperm(3000))
    assert sorted(order) == list(range(1, 3001))
    assert abs(np.corrcoef(order, np.arange(3000))[0, 1]) < 4 / math.sqrt(3000)
    assert list(cls().randperm(1)) == [1]


@pytest.mark.parametrize("cls", REALS)
def test_multinomial_with_replacement(cls):
    rows = [[0, 1, 0, 3, 6, 0], [5, 0, 0, 0, 1, 2]]
    picks = torch.multinomial(cls(rows).t().contiguous().t(), 4000, True)
    assert picks.type() == "torch.CudaLongTensor"
    for row, picked in zip(rows, np.asarray(picks), strict=True):
        assert_frequencies(picked, dict(enumerate(row, 1)))
    assert list(torch.multinomial(cls([0, 0, 2, 0]), 1)) == [3]


@pytest.mark.parametrize("cls", REALS)
def test_multinomial_without_replacement(cls):
    weights = {1: 1, 2: 0, 3: 3, 4: 6}
    picks = torch.multinomial(cls([list(weights.values())]).expand(600, 4), 2)
    pairs = itertools.permutations(weights, 2)
    chances = {(a, b): weights[a] * weights[b] / (10 - weights[a]) for a, b in pairs}
    assert_frequencies(map(tuple, np.asarray(picks)), chances)
    assert sorted(torch.multinomial(cls(700).uniform(1, 2), 700)) == list(range(1, 701))


@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_of_strange_weights(replacement):
    for weights in ([math.inf, 1, 2], [-1, 5, -2], [5e-324, 0, 0]):
        assert set(torch.multinomial(torch.CudaDoubleTensor(weights), 2, replacement)) <= {1, 2, 3}
    for row in ([0, 0], [1, math.nan], [1, -3]):
        with pytest.raises(TorchError, match="those of row 2 have"):
            torch.multinomial(torch.CudaTensor([[1, 1], row, [0, 0]]), 1, replacement)


def test_multinomial_alias():
    state = torch.multinomialAliasSetup(torch.CudaTensor([1, 0, 3, 6]))
    for picks in (torch.CudaLongTensor(5000), torch.LongTensor(5000)):
        assert_frequencies(np.asarray(torch.multinomialAlias(picks, state)), {1: 1, 3: 3, 4: 6})
    with pytest.raises(TorchError, match="on one device"):
        torch.multinomialAlias(picks, [state[1].long(), state[2]])


def test_dropout():
    layer, x = nn.Dropout(0.75).cuda(), torch.CudaTensor(N).fill(1)
    first = layer.forward(x).clone()
    assert_frequencies(np.asarray(first), {0: 0.75, 4: 0.25})
    assert layer.backward(x, x).equal(first)
    assert not layer.forward(x).equal(first)


@pytest.mark.parametrize("cls", REALS)
def test_rrelu(cls):
    x = cls([[-1, 2]]).expand(5001, 2)
    negative, positive = np.asarray(nn.RReLU(0.1, 0.4).type(x.type()).forward(x)).T
    assert set(positive) == {2}
    assert stats.kstest(-negative, stats.uniform(0.1, 0.3).cdf).pvalue > UNLIKELY


def draws():
    x = torch.CudaTensor(9).uniform()
    made = x, x.new(9).normal(), x.new().randperm(9), nn.Dropout().cuda().forward(x), nn.RReLU().cuda().forward(-x)
    return [list(each) for each in (*made, x.new(9).random(), x.new(9).bernoulli(x), torch.multinomial(x, 9, True))]


def test_seeds_and_states_repeat_the_numbers_and_leave_the_cpu_alone():
    of_cpu, first = torch.getRNGState(), draws()
    state, second = cutorch.getRNGState(), draws()
    assert first != second
    cutorch.manualSeed(8)
    assert draws() != first
    cutorch.setRNGState(state)
    assert (draws(), cutorch.initialSeed()) == (second, 7)
    cutorch.manualSeed(7)
    assert draws() == first
    assert torch.getRNGState().equal(of_cpu)
    for seed in (cutorch.seed, cutorch.seedAll):
        assert seed() == cutorch.initialSeed() != seed()


def test_a_bad_state_or_seed_changes_nothing():
    state = cutorch.getRNGState()
    for bad in (torch.ByteTensor(), torch.ByteTensor(5).zero(), state.float(), None):
        with pytest.raises(TorchError, match="setRNGState"):
            cutorch.setRNGState(bad)
    for bad in (math.nan, 2**70, "x", None):
        with pytest.raises(TorchError, match="manualSeed"):
            cutorch.manualSeed(bad)
    assert cutorch.getRNGState().equal(state)


def test_an_unseeded_generator_starts_from_the_seed_of_torch(monkeypatch):
    expected = draws()
    monkeypatch.setattr(_random, "_generators", {})
    torch.manualSeed(7)
    assert draws() == expected


@pytest.mark.filterwarnings("ignore:drawing from a torch.Generator")
def test_a_given_generator_gives_the_numbers_of_the_cpu():
    def drawn(cls):
        generator = torch.Generator()
        torch.manualSeed(generator, 3)
        x = cls(9).uniform(generator)
        made = x, cls().randperm(generator, 9), torch.multinomial(generator, x, 4), cls(9).bernoulli(generator, x)
        return [list(each) for each in made]

    state = cutorch.getRNGState()
    assert drawn(torch.CudaTensor) == drawn(torch.FloatTensor)
    assert cutorch.getRNGState().equal(state)
