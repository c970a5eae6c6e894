import copy
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import assert_equal
from torchlegacy import TorchError, torch


def seeded(seed):
    generator = torch.Generator()
    torch.manualSeed(generator, seed)
    return generator


def restored(generator):
    other = torch.Generator()
    torch.setRNGState(other, torch.getRNGState(generator))
    return other


@pytest.mark.parametrize(
    "duplicate",
    [
        restored,
        copy.deepcopy,
        lambda generator: pickle.loads(pickle.dumps(generator)),
        lambda generator: torch.deserialize(torch.serialize(generator)),
        lambda generator: torch.deserialize(torch.serialize(generator, "ascii"), "ascii"),
    ],
)
@pytest.mark.parametrize("drawn", [0, 1, 624, 701])
def test_a_duplicate_continues_the_stream(duplicate, drawn):
    generator = seeded(-5)
    torch.randn(generator, drawn)
    other = duplicate(generator)
    assert torch.typename(other) == "torch.Generator"
    assert torch.initialSeed(other) == -5
    assert_equal(torch.randn(other, 700), np.asarray(torch.randn(generator, 700)))


def test_the_state_has_the_legacy_layout():
    generator = seeded(7)
    assert struct.unpack_from("qiiQQ", torch.getRNGState(generator)) == (7, 1, 1, 0, 7)
    torch.normal(generator)
    state = torch.getRNGState(generator)
    assert len(state) == 5048
    assert struct.unpack_from("qiiQ", state) == (7, 623, 1, 2)
    assert struct.unpack_from("i", state, 5040) == (1,)


@pytest.mark.parametrize(
    ("left", "is_seeded", "next_word"), [(0, 1, 0), (625, 1, 0), (1, 0, 0), (624, 1, 2), (2, 1, -1)]
)
def test_an_impossible_state_is_refused(left, is_seeded, next_word):
    generator = seeded(7)
    state = torch.getRNGState(generator)
    struct.pack_into("iiq", state, 8, left, is_seeded, next_word)
    for bad in (state, state.narrow(1, 1, 100), state.new()):
        with pytest.raises(TorchError, match="state of a generator"):
            torch.setRNGState(generator, bad)
    assert torch.random(generator) == torch.random(seeded(7))


def test_seed_returns_what_repeats_the_stream():
    seed = torch.seed()
    assert torch.initialSeed() == seed
    assert torch.random() == torch.random(seeded(float(seed)))


def test_a_generator_leaves_the_default_stream_alone():
    torch.manualSeed(4)
    torch.rand(torch.Generator(), 10)
    assert torch.random() == torch.random(seeded(4))


def test_threads_share_the_stream_without_loss():
    generator = seeded(9)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda n: torch.rand(generator, n), [50_000, 1, 7] * 12))
    drawn = np.concatenate([np.asarray(part) for part in parts])
    assert_equal(np.sort(drawn), np.sort(torch.rand(seeded(9), len(drawn))))
