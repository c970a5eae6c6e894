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
    for name in ("tanh", "sinh", "log1p"):
        assert np.asarray(getattr(torch, name)(zeros)).tobytes() == np.asarray(zeros).tobytes()
    assert list(torch.exp(zeros)) == list(torch.cosh(zeros)) == [1, 1]
    assert list(torch.log(tensor([1, -0.0], dtype))) == [0, -np.inf]
    assert list(torch.sigmoid(tensor([-np.inf, 0, 50], dtype))) == [0, 0.5, 1]
    assert list(torch.tanh(tensor([-np.inf, 50], dtype))) == [-1, 1]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", REFERENCES)
def test_a_result_does_not_depend_on_its_place_in_the_vector(name, dtype):
    x, function = tensor(np.random.default_rng(1).uniform(0, 9, 200), dtype), getattr(torch, name)
    assert list(function(x)) == [function(x[[at, at]])[1] for at in range(1, 201)]
