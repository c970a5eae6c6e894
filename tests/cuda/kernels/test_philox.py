"""The GPU's generator is Philox4x32-10."""

import struct

import pytest

from torchlegacy import cutorch, torch

WORD = 2**32


def philox(counter, key):
    for _ in range(10):
        (high, low), (other_high, other_low) = (
            divmod(0xD2511F53 * counter[0], WORD),
            divmod(0xCD9E8D57 * counter[2], WORD),
        )
        counter = [other_high ^ counter[1] ^ key[0], other_low, high ^ counter[3] ^ key[1], low]
        key = [(key[0] + 0x9E3779B9) % WORD, (key[1] + 0xBB67AE85) % WORD]
    return counter


# The known answers that its authors publish with Random123.
@pytest.mark.parametrize(
    ("counter", "key", "words"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([WORD - 1] * 4, [WORD - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_the_words(counter, key, words):
    assert philox(counter, key) == words
    cutorch.setRNGState(torch.ByteTensor(list(struct.pack("<4I", *key, *counter[2:]))))
    expected = [word for item in range(300) for word in philox([item, 0, *counter[2:]], key)]
    assert list(torch.CudaLongTensor(1200).random().long()) == expected


def test_each_device_has_its_own():
    cutorch.manualSeedAll(5)
    last = cutorch.getDeviceCount()
    drawn = [cutorch.withDevice(1 + at, lambda: list(torch.CudaTensor(5).uniform())) for at in range(last)]
    assert drawn == [drawn[0]] * last
    cutorch.manualSeed(-6, last)
    assert [cutorch.initialSeed(1 + at) for at in range(last)] == [5] * (last - 1) + [-6]
