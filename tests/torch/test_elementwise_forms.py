"""Calling forms, operators and refusals of the element-wise functions."""

import math
import operator

import numpy as np
import pytest

from tests.support import INTEGERS, assert_equal, tensor
from torchlegacy import TH, TorchError, torch


def test_methods_write_into_their_tensor():
    x, y, r = tensor([1.0, 2.0]), tensor([10.0, 20.0]), torch.DoubleTensor()
    assert r.add(x, 2, y) is r
    assert list(r) == [21, 42]
    assert list(r.csub(2, y)) == [1, 2]
    assert list(r.addcmul(x, y)) == [11, 42]
    assert list(r.addcmul(x, x, y)) == [11, 42]
    assert list(r.cmin(y)) == [10, 20]
    assert list(r.pow(3, x)) == [3, 9]
    assert list(r.pow(2)) == [9, 81]
    assert list(r.polygamma(1, x)) == list(torch.trigamma(x))
    assert (list(x), list(y)) == ([1, 2], [10, 20])


@pytest.mark.parametrize("exponent", [1, 2, 3, 0.5, -0.5, -1, -2, 0, 2.5])
def test_pow(exponent):
    np.testing.assert_allclose(torch.pow(tensor([0.3, 4.0]), exponent), np.array([0.3, 4.0]) ** exponent, 1e-15)


def test_plain_numbers_follow_c():
    assert torch.exp(1) == math.e
    assert (torch.log(0), torch.exp(1000), torch.sinh(-1000)) == (-math.inf, math.inf, -math.inf)
    assert (torch.sigmoid(-1000), torch.round(-2.5), torch.lerp(1, 3, 0.25), torch.pow(2, 10)) == (0, -3, 1.5, 1024)
    assert all(map(math.isnan, (torch.sqrt(-1), torch.pow(-8, 0.5), torch.sin(math.inf), torch.floor(math.nan))))


def test_plain_numbers_pass_through_the_default_type():
    torch.setdefaulttensortype("torch.FloatTensor")
    assert torch.exp(1) == float(np.float32(math.e))


def test_empty_tensors():
    x = torch.IntTensor()
    for result in (x + 1, -x, x / 2, torch.cdiv(x, x), x.lt(0), torch.sin(torch.DoubleTensor())):
        assert result.nElement() == 0


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_by_zero_changes_nothing(dtype):
    x, y, r = tensor([4, 5, 6], dtype), tensor([1, 2, 0], dtype), tensor([9], dtype)
    calls = [(name, x, zero) for name in ("div", "fmod", "mod", "remainder") for zero in (0, 0.5)]
    calls += [(name, x, y) for name in ("cdiv", "cfmod", "cmod", "cremainder")] + [("addcdiv", x, x, y)]
    for name, *arguments in calls:
        with pytest.raises(ZeroDivisionError, match=f"^{name}: integer division by zero"):
            getattr(r, name)(*arguments)
    assert list(r) == [9]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r, x: torch.clip(r, x, 2, 1.5), "min = 2 and max = 1.5"),
        (lambda r, x: TH.clip(r, x, math.nan, 1), "min = nan and max = 1"),
        (lambda r, x: TH.polygamma(r, 2, x), "got 2"),
        (lambda r, x: TH.dirichlet_grad(r, x, x, x.view(4)), "2x2, 2x2 and 4"),
        (lambda r, x: r.addcmul(x, x, x[1]), "same number of elements"),
        (lambda r, x: r.cdiv(x, x.float()), "same type"),
        (lambda r, x: r.bitand(x, 1), "these types only: Byte"),
    ],
)
def test_a_refused_call_leaves_the_result_alone(call, message):
    r = tensor([9.0])
    with pytest.raises(TorchError, match=message):
        call(r, tensor(np.ones((2, 2))))
    assert list(r) == [9]


def test_clamp_accepts_a_min_above_the_max():
    assert list(torch.clamp(tensor([0.0, 1.5, 3.0]), 2, 1)) == [2, 2, 1]


def test_arithmetic_operators():
    a = np.array([[1.0, -2.0], [3.0, 5.0]])
    x = tensor(a)
    assert_equal(2 * x + x.t() - (1 - x) / 4 + (-x) % 3, 2 * a + a.T - (1 - a) / 4 + (-a) % 3)
    assert_equal((np.float32(2) * x).add(np.int64(1) + x), 3 * a + 1)
    before = x
    x += 1
    assert_equal(before, a)


@pytest.mark.parametrize("times", [operator.mul, operator.matmul])
def test_a_product_of_tensors_is_a_matrix_product(times):
    a = np.array([[1, -2], [3, 5]])
    x = tensor(a)
    assert times(x[1], x[2]) == -7
    assert_equal(times(x, x[1]), a @ a[0])
    assert_equal(times(x, x), a @ a)
    with pytest.raises(ValueError, match="cmul"):
        times(x[1], x)


def test_equality_is_identity():
    x = tensor([1.0])
    assert x == x
    assert x != x.clone()
    assert len({x, x, x.clone()}) == 2


@pytest.mark.parametrize(
    ("expression", "hint"),
    [(lambda x: x < 1, "x.lt"), (lambda x: x**2, "torch.pow"), (lambda x: x / x, "cdiv"), (lambda x: 1 / x, "cinv")],
)
def test_operators_that_torch7_lacks_get_a_hint(expression, hint):
    with pytest.raises(TypeError, match=hint):
        expression(tensor([1.0]))
