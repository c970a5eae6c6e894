"""The C-level API, for code ported from C or from early PyTorch.

Functions have TH's names and argument order: the result comes first, and dimensions and indices count from 0.
The private modules hold the checks and the resizing of every tensor function, once for all devices.
"""

from torchlegacy.TH import _blas, _elementwise, _histograms, _matrices, _norms, _reductions, _sorting  # noqa: F401
