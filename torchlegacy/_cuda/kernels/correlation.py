"""Slides a kernel over planes of volumes: the work of conv2, xcorr2, conv3 and xcorr3."""

from __future__ import annotations

from torchlegacy._cuda.launching import NUMBER, Kernel
from torchlegacy._kernels.operands import repeats_elements
from torchlegacy._kernels.tensor import TensorBase

_correlate = Kernel("correlation.cu", "correlate", T=NUMBER)


def correlate(
    result: TensorBase, source: TensorBase, weights: TensorBase, full: bool, flipped: bool, as_product: bool
) -> None:
    if repeats_elements(result):
        _correlate.launch(1, 1, result, source, weights, full, flipped)
    else:
        _correlate.on_threads(result._count, result, source, weights, full, flipped)
