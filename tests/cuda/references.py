"""Where a GPU may differ from the CPU, in its random stream and its order of ties, these make it comparable."""

from functools import partial

import numpy as np

from torchlegacy import torch
from torchlegacy._cuda import kinds
from torchlegacy._kernels import cpu

KERNELS = kinds.CUDA_KINDS["Float"].kernels


def on_host(value):
    return value.type(value._kind.host.tensor_type._typename) if torch.isTensor(value) else value


def draw_on_the_cpu(monkeypatch):
    """Fills Cuda tensors from the CPU's generator."""
    for kind in kinds.CUDA_KINDS.values():
        monkeypatch.setattr(kind, "generator", None)


def _select(name, kernel, values, indices, x, dim, *options):
    wanted, places, source = map(on_host, (values, indices, x))
    getattr(cpu.sorting, name)(wanted, places, source, dim, *options)
    kernel(values, indices, x, dim, *options)
    got, chosen = np.asarray(values), np.asarray(indices) - options[-1]
    assert chosen.min() >= 0
    assert np.diff(np.sort(chosen, dim), axis=dim).all()
    np.testing.assert_array_equal(np.take_along_axis(np.asarray(source), chosen, dim), got)
    ordered = partial(np.sort, axis=dim) if name == "topk" and not options[1] else np.asarray
    np.testing.assert_array_equal(ordered(got), ordered(np.asarray(wanted)))
    values.copy(wanted)
    indices.copy(places)


def order_ties_as_the_cpu(monkeypatch):
    """Checks that the GPU gives the CPU's values, at distinct indices that hold them. Then takes the CPU's order."""
    for name in ("sort", "topk", "kthvalue", "mode") if kinds.ON_GPU else ():
        monkeypatch.setattr(KERNELS.sorting, name, partial(_select, name, getattr(KERNELS.sorting, name)))
