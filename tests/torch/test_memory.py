"""Sizes and views that would make Torch7 crash end in the right result or an error."""

import copy
import pickle

import numpy as np
import pytest

from tests.support import assert_equal
from torchlegacy import TorchError, TorchMemoryError, torch


@pytest.mark.parametrize("sizes", [(2**32, 2**32), (2**62, 4), (2**61,), (2**55,), (3, 2**31, 2**31)])
def test_sizes_that_overflow_or_cannot_be_allocated(sizes):
    x = torch.Tensor([1, 2])
    for call in (torch.Tensor, torch.zeros, x.resize, x.ones):
        with pytest.raises(TorchMemoryError):
            call(*sizes)
    assert list(x) == list(x.storage()) == [1, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.Storage(2**62),
        lambda x: torch.Storage(-1),
        lambda x: x.storage().resize(2**55),
        lambda x: x.resize(2**64),
        lambda x: x.resize(float("inf")),
        lambda x: x.resize(*[1] * 17),
        lambda x: x.set(x.storage(), 2**63 - 1, 2),
        lambda x: x.set(x.storage(), 1, 3, 2**62),
        lambda x: x.view(2**32, 2**32, -1),
        lambda x: x.narrow(1, 2, 2**63 - 1),
        lambda x: x.unfold(1, 2**63 - 1, 1),
        lambda x: x[[1]].view(1, 1).expand(2**32, 2**32),
        lambda x: x[[1]].expand(2**55).clone(),
        lambda x: x[[1]].expand(2**55) + 1,
        lambda x: str(x[[1]].expand(2**55)),
        lambda x: torch.from_numpy(np.asarray(x)).resize(3),
        lambda x: torch.Tensor(torch.Storage(x.storage(), 2), 1, 2),
    ],
)
def test_impossible_geometry(call):
    x = torch.Tensor([1, 2])
    with pytest.raises(TorchError):
        call(x)
    assert list(x) == list(x.storage()) == [1, 2]


def test_a_view_beyond_its_storage_grows_it():
    storage = torch.Storage([1, 2])
    torch.Tensor(storage, 1000, 3).fill(7)
    assert (storage.size(), storage[2], storage[1002]) == (1002, 2, 7)


@pytest.mark.parametrize("remaining", [0, 5])
@pytest.mark.parametrize(
    "use",
    [
        lambda x: x[40, 50],
        lambda x: x.__setitem__((40, 50), 1),
        lambda x: x.t().fill(1),
        lambda x: x.add(1),
        lambda x: x.sum(),
        lambda x: x.sort(),
        lambda x: x.uniform(),
        lambda x: x.totable(),
        lambda x: torch.mm(x, torch.ones(50, 2)),
        lambda x: torch.Tensor(2000).copy(x),
        torch.Tensor,
        torch.serialize,
        torch.data,
        np.asarray,
        np.from_dlpack,
        list,
        str,
        copy.copy,
        pickle.dumps,
    ],
)
def test_a_storage_shrunk_under_its_view(use, remaining):
    x = torch.ones(40, 50)
    x.storage().resize(remaining)
    with pytest.raises(TorchError, match="storage"):
        use(x)
    assert x.resize(40, 50).fill(2).sum() == 4000


@pytest.mark.parametrize(
    "change", [lambda x: x.resize(10**6), lambda x: x.storage().resize(0), lambda x: x.set(), lambda x: x.set(x.new(9))]
)
def test_a_numpy_view_outlives_any_change(change):
    x = torch.ones(50_000)
    array = np.asarray(x)
    change(x)
    del x
    assert torch.zeros(50_000).sum() == 0
    assert_equal(array, np.ones(50_000))


def test_a_window_outlives_the_growth_of_its_storage():
    storage = torch.Storage(50_000).fill(1)
    window = torch.Storage(storage, 49_999)
    storage.resize(10**6)
    assert list(window) == [1, 1]
