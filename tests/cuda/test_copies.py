"""Copies between any two types, layouts and devices, and sharing without a copy."""

import itertools

import numpy as np
import pytest

from tests.cuda.support import on_gpu
from torchlegacy import TorchError, cutorch, torch
from torchlegacy._cuda.kinds import CUDA_KINDS, ON_GPU

#: 0 is the host.
PLACES = sorted({0, 1, cutorch.getDeviceCount()})
LAYOUTS = [
    lambda x: x.narrow(1, 2, 300).view(20, 15),
    lambda x: x.narrow(1, 1, 300).view(10, 30).t(),
    lambda x: x.view(300, 2).select(2, 2),
]


def placed(x, place):
    return cutorch.withDevice(place, lambda: on_gpu(x)) if place else x.clone()


@pytest.mark.parametrize(("origin", "destination"), list(itertools.product(PLACES, repeat=2))[1:])
def test_every_pair_of_types_and_layouts(origin, destination):
    values = torch.range(-300, 299).mul(1.75)
    layouts = itertools.cycle(itertools.product(LAYOUTS, repeat=2))
    for (one, other), (read, written) in zip(itertools.product(CUDA_KINDS.values(), repeat=2), layouts, strict=False):
        source, expected = values.typeAs(one.host.tensor_type()), other.host.tensor_type(600).fill(1)
        target = placed(expected, destination)
        written(target).copy(read(placed(source, origin)))
        written(expected).copy(read(source))
        np.testing.assert_array_equal(np.asarray(target), np.asarray(expected), strict=True)
        assert cutorch.getDevice() == 1


@pytest.mark.parametrize(("origin", "destination"), list(itertools.product(PLACES, repeat=2)))
def test_expanded_empty_and_unequal(origin, destination):
    source, target = placed(torch.FloatTensor([1, 2]), origin), placed(torch.zeros(3, 2), destination)
    target.copy(source.view(1, 2).expand(3, 2))
    with pytest.raises(TorchError, match="same number of elements"):
        target.copy(source)
    assert np.asarray(target).tolist() == [[1, 2]] * 3
    assert target.new().copy(source.new()).nElement() == 0


@pytest.mark.parametrize("place", PLACES[1:])
def test_overlapping_copies_read_first(place):
    x = placed(torch.range(1, 1000), place)
    x.narrow(1, 2, 999).copy(x.narrow(1, 1, 999))
    assert list(x.double()) == [1, *range(1, 1000)]


@pytest.mark.parametrize("kind", CUDA_KINDS.values(), ids=CUDA_KINDS)
def test_dlpack_shares_the_memory_and_keeps_it(kind):
    x = kind.tensor_type([[1, 2, 3], [4, 5, 6]])
    shared = torch.from_dlpack(x.t()[[2, 3],])
    assert shared._kind is (kind if ON_GPU else kind.host)
    assert x.__dlpack_device__() == (2 if ON_GPU else 1, 0)
    x[2, 3] = 9
    x.resize(10_000).fill(0)
    kind.tensor_type(6).fill(0)
    assert np.asarray(shared).tolist() == [[2, 5], [3, 9]]
    with pytest.raises(TorchError, match="cannot grow"):
        shared.resize(99)
    assert torch.from_dlpack(x.new()).nElement() == 0
    assert len(torch.from_dlpack(x.storage())) == 10_000


def test_only_tensors_on_a_gpu_have_its_array_interface():
    assert hasattr(torch.CudaTensor(1), "__cuda_array_interface__") == ON_GPU
    assert not hasattr(torch.FloatTensor(1), "__cuda_array_interface__")
