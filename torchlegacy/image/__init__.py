"""Torch7's `image` package. An image is planes x height x width, or height x width, of Byte, Float or Double."""

# Each module adds its own functions to this package.
from torchlegacy.image import (  # noqa: F401
    _colours,
    _display,
    _drawing,
    _files,
    _filters,
    _geometry,
    _warping,
)
