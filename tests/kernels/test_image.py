"""The image kernels against plain NumPy, in any layout and on any number of threads."""

import colorsys
import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import assert_equal, assert_same_bits_on_any_threads, generators, input_tensor, laid_out, tensor
from torchlegacy import image, torch

F = np.float32
PIXELS = st.sampled_from(["u1", "f4", "f8"])
# Around the lanes of a band, the stretches of a row and the ring of kept rows.
SIDES = st.sampled_from([1, 2, 3, 7, 15, 16, 17, 31, 33, 50, 70, 131])
SHAPES = st.tuples(st.integers(1, 3), SIDES, SIDES)


def pixels(rng, shape, dtype):
    return (rng.random(shape) * (256 if dtype == "u1" else 1)).astype(dtype)


def stored(values, dtype):
    return (np.clip(values + F(0.5), 0, 255) if dtype == "u1" else values).astype(dtype)


def assert_near(x, expected):
    """Equal but for rounding, which can move a byte by one in each of two passes."""
    np.testing.assert_allclose(np.asarray(x, "f8"), expected, 0, 2 if np.asarray(x).dtype == "u1" else 1e-4)


def cubic(a, b, c, d, t):
    return b + 0.5 * t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))


def scaled_rows(a, count, mode):
    """Gives the last axis `count` entries."""
    size = a.shape[-1]
    if mode == "simple" or count == size or size == 1:
        return a[..., np.minimum((np.arange(count, dtype=F) * (F(size) / F(count))).astype(int), size - 1)]
    if mode == "bilinear" and count < size:
        return a.repeat(count, -1).reshape(*a.shape[:-1], count, size).mean(-1)
    at = np.linspace(size - 1, 0, count)[::-1]
    start = np.minimum(at.astype(int), size - 2)
    wider = np.pad(a, [(0, 0), (0, 0), (1, 1)], "reflect", reflect_type="odd")
    taps, t = [wider[..., start + tap] for tap in range(4)], at - start
    return cubic(*taps, t) if mode == "bicubic" else (1 - t) * taps[1] + t * taps[2]


@given(generators, SHAPES, SIDES, SIDES, PIXELS, st.sampled_from(["simple", "bilinear", "bicubic"]))
@settings(max_examples=200)
def test_scale(rng, shape, height, width, dtype, mode):
    x, result = input_tensor(rng, shape, dtype, pixels), laid_out(rng, np.zeros((shape[0], height, width), dtype))
    expected = np.array(x)
    for count in (width, height):
        expected = stored(scaled_rows(expected.astype("f8"), count, mode), dtype).swapaxes(1, 2)
    assert_near(image.scale(result, x, mode), expected)


def sampled(a, y, x, mode, pad):
    """The planes of `a` at positions within it."""
    top, left = np.floor(y).astype(int), np.floor(x).astype(int)
    u, v = x - left, y - top
    wider = np.pad(a, [(0, 0), (3, 3), (3, 3)], **({"constant_values": pad} if mode == "bicubic" else {"mode": "edge"}))

    def tap(down, across):
        return wider[:, top + down + 3, left + across + 3]

    if mode == "simple":
        return tap(v >= 0.5, u >= 0.5)
    if mode == "bilinear":
        return (1 - v) * ((1 - u) * tap(0, 0) + u * tap(0, 1)) + v * ((1 - u) * tap(1, 0) + u * tap(1, 1))
    if mode == "bicubic":
        return cubic(*(cubic(*(tap(down, across) for across in range(-1, 3)), u) for down in range(-1, 3)), v)
    weights = {
        (down, across): np.sinc(v - down) * np.sinc((v - down) / 3) * np.sinc(u - across) * np.sinc((u - across) / 3)
        for down in range(-2, 4)
        for across in range(-2, 4)
    }
    return sum(weight * tap(*place) for place, weight in weights.items()) / sum(weights.values())


@given(generators, SHAPES, SIDES, PIXELS, st.sampled_from(["simple", "bilinear", "bicubic", "lanczos"]), st.booleans())
@settings(max_examples=100)
def test_warp(rng, shape, side, dtype, mode, offset):
    x = input_tensor(rng, shape, dtype, pixels)
    flow = (rng.integers(0, 9, (2, 5, side)) if dtype == "u1" else rng.integers(-40, 90, (2, 5, side)) / 8).astype(
        dtype
    )
    at, edge = flow + offset * np.indices((5, side), "f8"), np.array(shape[1:]).reshape(2, 1, 1) - 1
    a, within = np.array(x, "f8"), np.clip(at, 0, edge)
    assert_near(image.warp(x, laid_out(rng, flow), mode, offset), stored(sampled(a, *within, mode, 0), dtype))
    padded = np.where((at == within).all(0), sampled(a, *within, mode, 7), 7)
    assert_near(image.warp(x, laid_out(rng, flow), mode, offset, "pad", 7), stored(padded, dtype))


@given(generators, SHAPES, PIXELS, st.sampled_from(["simple", "bilinear"]))
def test_rotate(rng, shape, dtype, mode):
    x, theta = input_tensor(rng, shape, dtype, pixels), float(F(rng.uniform(-7, 7)))
    edge = np.array(shape[1:]).reshape(2, 1, 1) - 1
    turn = np.array([[np.cos(theta), np.sin(theta)], [-np.sin(theta), np.cos(theta)]])
    at = np.tensordot(turn, np.indices(shape[1:]) - edge / 2, 1) + edge / 2
    inside, clear = (abs(at - edge / 2) < edge / 2 + 0.5).all(0), (abs(at % 1 - 0.5) > 1e-4).all(0)
    expected = stored(sampled(np.array(x, "f8"), *np.clip(at, 0, edge), mode, 0) * inside, dtype)
    assert_near(np.array(image.rotate(x, theta, mode))[:, clear], expected[:, clear])


@pytest.mark.parametrize("logarithmic", [False, True])
def test_polar_rows_are_angles_and_columns_radii(logarithmic):
    unroll, steps = image.logpolar if logarithmic else image.polar, np.arange(40) / 40
    radii, angles = 25**steps if logarithmic else 25 * steps, 2 * np.pi * np.arange(12)[:, None] / 12
    where = unroll(torch.Tensor(2, 12, 40), tensor(np.indices((50, 60)), "f8"), "bilinear")
    assert_near(where, [np.minimum(25 + radii * np.cos(angles), 49), 30 - radii * np.sin(angles)])


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 1e30, -1e30])
def test_wild_positions_stay_within_the_image(wild):
    x = torch.ones(1, 3, 4)
    for mode in ("simple", "bilinear", "bicubic", "lanczos"):
        assert_near(image.warp(x, torch.Tensor(2, 3, 4).fill(wild), mode), np.ones((1, 3, 4)))
    if not abs(wild) < np.inf:
        assert image.rotate(x, wild).sum() == image.rotate(x, wild, "bilinear").sum() == 0


@given(generators, SHAPES, PIXELS)
def test_mirrors(rng, shape, dtype):
    x = input_tensor(rng, shape, dtype, pixels)
    a, result = np.array(x), laid_out(rng, np.zeros(shape, dtype))
    assert_equal(image.hflip(result, x), a[..., ::-1])
    assert_equal(image.vflip(result, result), a[:, ::-1, ::-1])
    for axis in range(3):
        assert_equal(image.flip(result, x, axis + 1), np.flip(a, axis))


def rgb_to_hsl(r, g, b):
    hue, lightness, saturation = colorsys.rgb_to_hls(r, g, b)
    return hue, saturation, lightness


COLOURS = {
    "rgb2y": lambda r, g, b: [0.299 * r + 0.587 * g + 0.114 * b],
    "rgb2hsv": colorsys.rgb_to_hsv,
    "hsv2rgb": colorsys.hsv_to_rgb,
    "rgb2hsl": rgb_to_hsl,
    "hsl2rgb": lambda hue, saturation, lightness: colorsys.hls_to_rgb(hue, lightness, saturation),
}


@given(generators, st.integers(1, 3), st.sampled_from([1, 17, 256, 300]), PIXELS, st.sampled_from(list(COLOURS)))
def test_colours(rng, height, width, dtype, name):
    x, white = input_tensor(rng, (3, height, width), dtype, pixels), 255 if dtype == "u1" else 1
    expected = np.apply_along_axis(lambda pixel: COLOURS[name](*pixel), 0, np.array(x, "f8") / white) * white
    assert_near(getattr(image, name)(laid_out(rng, np.zeros(expected.shape, dtype)), x), expected)


@given(generators, SIDES, SIDES, st.sampled_from(["f4", "f8"]))
def test_colours_come_back(rng, height, width, dtype):
    x = input_tensor(rng, (4, height, width), dtype, pixels)
    a = np.array(x)
    assert_near(image.yuv2rgb(image.rgb2yuv(x)), a)
    assert_near(np.array(image.rgb2nrgb(x))[:3], a[:3] / (a[:3].sum(0) + 1e-6))
    lab = image.rgb2lab(x)
    np.testing.assert_allclose(image.lab2rgb(lab, lab), a, 0, 2e-3)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_same_bits_on_any_threads(dtype):
    rng = np.random.default_rng(0)
    x, flow = tensor(pixels(rng, (3, 211, 190), dtype)), tensor(pixels(rng, (2, 101, 90), dtype))
    assert_same_bits_on_any_threads(
        lambda: (
            *(image.scale(x, size, mode) for size in (9, 150, 400) for mode in ("simple", "bilinear", "bicubic")),
            *(image.warp(x, flow, mode) for mode in ("simple", "bilinear", "bicubic", "lanczos")),
            image.rotate(x, 1, "bilinear"),
            image.logpolar(x),
            image.hflip(x),
            image.rgb2hsl(x),
        )
    )


# The first 8 digits of the SHA-1 of Torch7's results for Byte, Float and Double.
RECORDED = {
    ("scale", 19, 70, "simple"): "f9e9357a bea8a9d8 143ca3aa",
    ("scale", 19, 70, "bilinear"): "f3d5d8a9 47b69ffe 1761a1e9",
    ("scale", 19, 70, "bicubic"): "4186d603 307f7f48 0da6830f",
    ("scale", 81, 11, "simple"): "2878d06a 88a31759 d668064d",
    ("scale", 81, 11, "bilinear"): "203a207d 8d8cc037 93c9aebe",
    ("scale", 81, 11, "bicubic"): "6262d8e8 1b8bbe41 c2e0d0af",
    ("rotate", 0.7, "simple"): "bd388886 682d0e92 f4a22712",
    ("rotate", 0.7, "bilinear"): "10d08915 8596141b 6f68c24f",
    ("polar", "simple", "full"): "e56f8e2c 5da0600b dde258dc",
    ("polar", "bilinear", "full"): "f0f34e1d 0b937c59 b001974a",
    ("logpolar", "simple", "full"): "e551c211 0fdb71c4 d82f655f",
    ("logpolar", "bilinear", "full"): "ee347294 07a05b37 d529369f",
    ("warp", "field", "simple"): "e355a795 174a8361 f8d7a4c1",
    ("warp", "field", "bilinear"): "e355a795 4ce4ddfa 0157afd0",
    ("warp", "field", "bicubic"): "e355a795 c9fd47d8 0c7ae235",
    ("crop", "c", 40, 21): "8b3556fb a1386c29 f90d87a1",
    ("rgb2y",): "bc04cc8c 785c8db7 2c64b86b",
    ("rgb2hsv",): "30fa6259 41c58eaf 722fe211",
    ("hsv2rgb",): "db3da082 1cb44929 ec3928da",
    ("rgb2hsl",): "b961f5e2 60b4e96a 2b764019",
    ("hsl2rgb",): "dd32c0f5 fe18ad20 49939607",
}


@pytest.mark.parametrize("call", RECORDED)
def test_the_bits_are_those_of_torch7(call):
    ramp = np.arange(3 * 45 * 52).reshape(3, 45, 52) ** 2 % 251
    for dtype, digest in zip(("u1", "f4", "f8"), RECORDED[call].split(), strict=True):
        x = tensor(ramp if dtype == "u1" else ramp / 251, dtype)
        result = getattr(image, call[0])(x, *(x.narrow(1, 1, 2) if word == "field" else word for word in call[1:]))
        assert hashlib.sha1(np.asarray(result)).hexdigest()[:8] == digest, dtype
