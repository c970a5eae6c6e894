"""Torch7's `torch` package: tensors, storages, maths, random numbers, files and utilities."""

# Each module adds its own functions to this package, and its methods to the tensor and storage classes.
from torchlegacy.torch import (  # noqa: F401
    _blas,
    _classes,
    _cmdline,
    _construction,
    _convolution,
    _elementwise,
    _exchange,
    _files,
    _generation,
    _indexing,
    _lapack,
    _lua_runtime,
    _matrices,
    _operators,
    _pickling,
    _printing,
    _random,
    _reductions,
    _settings,
    _sorting,
    _storages,
    _tester,
    _timer,
    _views,
)
