"""The error of the vectorised elementary functions, measured against libm in a wider type."""

import numpy as np
import pytest

from tests.support import FLOATS, tensor
from torchlegacy import torch

REFERENCES = {
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x))),
}


def arguments(dtype):
    """Numbers of every exponent, dense samples where the functions bend, and both sides of each limit."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    limits = [info.smallest_subnormal, info.tiny, info.max]
    edges = np.array([0, 1, 0.5**0.5, 2**0.5, 20, 40, np.inf, *limits, *np.log(limits), np.log(info.max) + np.log(2)])
    edges = np.concatenate([edges, -edges]).astype(dtype)
    return np.concatenate(
        [
            np.frombuffer(rng.bytes(20_000 * info.dtype.itemsize), dtype),
            *[rng.uniform(-reach, reach, 20_000).astype(dtype) for reach in (0.5, 2, 20, 110, 760)],
            (info.tiny * rng.random(1000)).astype(dtype),
            edges,
            np.nextafter(edges, np.inf),
            np.nextafter(edges, -np.inf),
        ]
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", REFERENCES)
@np.errstate(all="ignore")
def test_error_is_within_3_ulp(name, dtype):
    x = arguments(dtype)
    exact = REFERENCES[name](x.astype(np.float64 if dtype == "f4" else np.longdouble))
    rounded, got = exact.astype(dtype), np.asarray(getattr(torch, name)(tensor(x)))
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    ulp = np.spacing(np.minimum(abs(rounded), np.finfo(dtype).max * 0.75))
    assert (abs(got - exact) / ulp)[finite].max() <= 3


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_values(dtype):
    zeros = tensor([0.0, -0.0], dtype)
    for name in ("tanh", "sinh", "log1p", "sin", "tan", "asin", "atan"):
        assert np.asarray(getattr(torch, name)(zeros)).tobytes() == np.asarray(zeros).tobytes()
    assert list(torch.exp(zeros)) == list(torch.cosh(zeros)) == [1, 1]
    assert list(torch.log(tensor([1, -0.0], dtype))) == [0, -np.inf]
    assert list(torch.sigmoid(tensor([-np.inf, 0, 50], dtype))) == [0, 0.5, 1]
    assert list(torch.tanh(tensor([-np.inf, 50], dtype))) == [-1, 1]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", REFERENCES)
def test_a_result_does_not_depend_on_its_place_in_the_vector(name, dtype):
    x, function = tensor(np.random.default_rng(1).exponential(2, 300), dtype), getattr(torch, name)
    np.testing.assert_array_equal(function(x), [function(x[[at, at]])[1] for at in range(1, 301)])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_near_multiples_of_half_pi(name, dtype):
    """Where the reduction cancels most. The last multiple is the largest that the vectorised kernel takes."""
    x = (np.arange(667_544, 0, -7) * np.arccos(np.longdouble(0))).astype(dtype)
    exact = REFERENCES[name](x.astype(np.longdouble))
    assert (abs(np.asarray(getattr(torch, name)(tensor(x))) - exact) / np.spacing(abs(exact).astype(dtype))).max() <= 3


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "reference", "ulps"), [("atan2", np.arctan2, 3), ("cpow", np.power, 1)])
@np.errstate(all="ignore")
def test_functions_of_two_numbers(name, reference, ulps, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(2)
    some = [0, 0.5, 1, 2, 3, 10, 2**24 - 1, 2**24, info.smallest_subnormal, info.max, np.inf, np.nan]
    some = np.concatenate([some, rng.exponential(5, 80)]).astype(dtype)
    x, y = np.meshgrid([*some, *-some], [*some, *-some])
    expected = reference(x.astype(np.longdouble), y.astype(np.longdouble)).astype(dtype)
    got, is_number = np.asarray(getattr(torch, name)(tensor(x), tensor(y))), ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(got), ~is_number)
    np.testing.assert_array_equal(np.signbit(got[is_number]), np.signbit(expected[is_number]))
    np.testing.assert_array_max_ulp(got[is_number], expected[is_number], ulps)


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_powers_are_exact(dtype):
    assert list(torch.pow(-10, tensor(range(11), dtype))) == [(-10) ** n for n in range(11)]
    assert list(torch.pow(tensor(range(-20, 20), dtype), 5)) == [n**5 for n in range(-20, 20)]


@pytest.mark.parametrize("dtype", FLOATS)
@np.errstate(all="ignore")
def test_powers_are_within_1_ulp_from_underflow_to_overflow(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(3)
    reach = -np.log(info.smallest_subnormal)
    x = np.exp([rng.uniform(-spread, spread, 50_000) for spread in (1e-5, 0.4, 3, reach)]).astype(dtype)
    y = (rng.uniform(-1.02, 1.02, x.shape) * reach / np.log(x)).astype(dtype)
    exact = np.power(x.astype(np.longdouble), y.astype(np.longdouble))
    rounded, got = exact.astype(dtype), np.asarray(torch.cpow(tensor(x), tensor(y)))
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert (abs(got - exact) / np.spacing(rounded))[finite].max() <= 1


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_power_that_the_type_can_hold_is_exact(dtype):
    info = np.finfo(dtype)
    cases = [(x, n, x**n) for x in range(2, 3000) for n in range(1, 54) if x**n < 2 ** (info.nmant + 1)]
    cases += [(x**4, 0.25 * n, x**n) for x in range(2, 64) for n in (1, 3)]
    cases += [(2, n, 2.0**n) for n in range(info.minexp - info.nmant, info.maxexp)]
    x, y, expected = np.array(cases, dtype).T
    np.testing.assert_array_equal(torch.cpow(tensor(x), tensor(y)), expected)
