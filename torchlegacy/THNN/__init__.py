"""The kernels of nn's layers, under THNN's names and argument order, without the `state` argument.

Work space that THNN took as arguments is accepted, may be None, and is not used.
"""

from torchlegacy.THNN import (  # noqa: F401
    _across_planes,
    _activations,
    _batch_norm,
    _classification,
    _convolution,
    _convolution_local,
    _convolution_planewise,
    _convolution_temporal,
    _linear,
    _lookup,
    _losses,
    _pooling,
    _pooling_uneven,
    _resampling,
    _softmax,
    _subsampling,
    _transfer,
)
