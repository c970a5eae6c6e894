"""Loose calls that Torch7 took, with the answers that it gave."""

import math

import pytest

from torchlegacy import TH, Table, TorchError, torch


def test_hand_written_methods_ignore_further_arguments():
    x = torch.range(1, 6).view(2, 3)
    assert list(x.t(1, 2).size()) == [3, 2]
    assert (x.dim(1), x.nElement(1), x.size(2, 1), x.storage().size(1)) == (2, 6, 3, 6)
    assert x.clone(x).zero().copy(x.float(0), True).equal(x)
    with pytest.raises(TorchError):
        x.sum(1, 2)


def test_the_first_letter_of_an_option_counts():
    x = torch.eye(2)
    assert torch.conv2(x, x, "Full").equal(torch.conv2(x, x, "F"))
    for word in ("", "full", "Same"):
        with pytest.raises(TorchError):
            torch.conv2(x, x, word)


@pytest.mark.parametrize(
    ("length", "size", "parts"), [(4, 2.5, [[1, 2], [3]]), (2, 1.5, [[1]]), (5, 2.5, [[1, 2], [3, 4]])]
)
def test_split_by_a_fraction(length, size, parts):
    assert [list(part) for part in torch.range(1, length).split(size)] == parts


def test_an_end_of_a_range_may_be_nil():
    x = torch.range(1, 4)
    assert list(x[Table(Table(None, 2))]) == [1, 2]
    assert list(x[[3, None]]) == [3]


def test_a_dict_indexes_as_a_table_does():
    assert list(torch.range(1, 6).view(2, 3)[{1: 2, 2: {1: 2, 2: 3}}]) == [5, 6]


def test_element_size_needs_no_object():
    assert (torch.FloatTensor.elementSize(), torch.ShortStorage.elementSize(), torch.Tensor().elementSize()) == (
        4,
        2,
        8,
    )


def test_resize_without_sizes_empties():
    assert torch.ones(3).resize().dim() == 0


def test_sizes_in_a_long_storage():
    sizes = torch.LongStorage([2, 3])
    assert list(torch.FloatTensor(sizes).size()) == [2, 3]
    assert list(torch.LongTensor(sizes)) == [2, 3]
    assert list(torch.FloatTensor(torch.LongStorage([2, 0, 3])).size()) == [2]


def test_th_takes_an_empty_tensor_where_its_source_does():
    empty, result, indices = torch.Tensor(), torch.ones(2), torch.LongTensor(2)
    assert all(map(math.isnan, (TH.meanall(empty), TH.varall(empty, True), TH.stdall(empty, False))))
    assert TH.cumsum(torch.ones(2), empty, 0).dim() == 0
    assert [x.dim() for x in TH.sort(result, indices, empty, 0, False)] == [0, 0]
    with pytest.raises(TorchError):
        TH.cumprod(result, empty, 1)
