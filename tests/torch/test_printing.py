"""The expected texts are what Torch7 printed."""

import math

import pytest

from torchlegacy import torch


@pytest.mark.parametrize(
    ("values", "lines"),
    [
        ([-0.0, 1], [" 0", " 1"]),
        ([1000, 999.5], [" 1000.0000", "  999.5000"]),
        ([0.03125, 0.5], [" 0.0313", " 0.5000"]),
        ([math.nan, 1 / 128], ["nan", "0.007813"]),
        ([-math.inf, math.inf, math.nan], ["-inf", "inf", "nan"]),
        ([math.inf, 1], ["        inf", " 1.0000e+00"]),
        ([math.inf, 0.5], ["         inf", "  5.0000e-01"]),
        ([1234450000], [" 1.2345e+09"]),
        ([1e308, 1.5], [" 1.0000e+308", "  1.5000e+00"]),
        ([1e-310], ["1e-310 *", " 1.0000"]),
        ([5e-324], ["0 *", "    inf"]),
    ],
)
def test_vectors_and_storages(values, lines):
    x, body = torch.Tensor(values), "\n".join(lines)
    assert str(x) == repr(x) == f"{body}\n[torch.DoubleTensor of size {len(values)}]\n"
    assert str(x.storage()) == repr(x.storage()) == f"{body}\n[torch.DoubleStorage of size {len(values)}]\n"


def test_empty():
    assert str(torch.IntTensor()) == "[torch.IntTensor with no dimension]\n"
    assert str(torch.HalfStorage()) == "[torch.HalfStorage of size 0]\n"


def test_a_view_is_formatted_by_its_own_elements():
    assert str(torch.Tensor([[1, 0.5], [2, 1e9]])[:, 1]) == " 1\n 2\n[torch.DoubleTensor of size 2]\n"


def test_the_first_index_changes_fastest():
    text = str(torch.ByteTensor([1, 2, 3, 4]).view(2, 2, 1, 1))
    assert text == (
        "(1,1,.,.) = \n  1\n\n(2,1,.,.) = \n  3\n\n(1,2,.,.) = \n  2\n\n(2,2,.,.) = \n  4\n"
        "[torch.ByteTensor of size 2x2x1x1]\n"
    )


def test_each_block_of_columns_has_the_scale():
    row = " ".join([" 2.0000"] * 10)
    assert str(torch.Tensor(1, 11).fill(0.002)) == (
        f"Columns 1 to 10\n0.001 *\n {row}\n\nColumns 11 to 11\n0.001 *\n  2.0000\n[torch.DoubleTensor of size 1x11]\n"
    )
