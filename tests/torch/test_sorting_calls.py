"""The results that sorts and histograms resize, and the calls that they refuse."""

import numpy as np
import pytest

from tests.support import assert_equal, tensor
from torchlegacy import TH, TorchError, torch

ROWS = [[3, 1, 2], [4, 6, 5]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v, i, x: torch.sort(v, i, x, 3), "dimension 3"),
        (lambda v, i, x: torch.sort(v, i, x.new()), "dimension"),
        (lambda v, i, x: torch.sort(i, i, x.long()), "of their own"),
        (lambda v, i, x: TH.mode(v, i, x, -1, False), "dimension -1"),
        (lambda v, i, x: torch.topk(v, i, x, 0), "from 1 to 3"),
        (lambda v, i, x: TH.topk(v, i, x, 4, 1, True, True), "from 0 to 3"),
        (lambda v, i, x: torch.kthvalue(v, i, x, 3, 1), "from 1 to 2"),
        (lambda v, i, x: TH.medianall(x.new()), "empty"),
        (lambda v, i, x: torch.histc(v, x, 0), "bins"),
        (lambda v, i, x: torch.histc(v, x, 2**40), "bins"),
        (lambda v, i, x: torch.histc(v, x.new()), "empty"),
        (lambda v, i, x: torch.histc(i, x.long()), "Float, Double"),
        (lambda v, i, x: torch.bhistc(v, x[1]), "matrix"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    values, indices = tensor([7], "f8"), tensor([8], "i8")
    with pytest.raises(TorchError, match=message):
        call(values, indices, tensor(ROWS, "f8"))
    assert_equal(values, np.array([7.0]))
    assert_equal(indices, np.array([8]))


def test_a_result_may_be_the_input():
    x = tensor(ROWS, "f8")
    assert_equal(torch.topk(x, x, 2, 2, True, True)[0], np.array([[3.0, 2], [6, 5]]))
    assert_equal(torch.histc(x, x, 3), np.array([2.0, 0, 2]))
    x = tensor(ROWS, "i8")
    assert_equal(torch.sort(x.new(), x, x)[0], np.sort(ROWS))
    assert_equal(x, np.argsort(ROWS) + 1)


def test_without_keepdim_a_view_is_filled_where_it_lies():
    table, indices = tensor(np.zeros((2, 2))), torch.LongTensor()
    TH.median(table.select(2, 2), indices, tensor(ROWS, "f8"), 1, False)
    assert_equal(table, np.array([[0.0, 2], [0, 5]]))
    assert_equal(indices, np.array([2, 2]))


def test_nothing_to_pick_or_count():
    values, indices = tensor([7], "f8"), tensor([8], "i8")
    TH.topk(values, indices, tensor(ROWS, "f8"), 0, 1, True, True)
    assert values.nElement() == indices.nElement() == 0
    assert_equal(torch.DoubleTensor().histc(2, 0, 1), np.zeros(2))
