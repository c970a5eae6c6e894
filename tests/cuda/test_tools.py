"""Comparing and converting values that hold Cuda tensors."""

import numpy as np

import torchlegacy
from torchlegacy import Table, export, nn, testing, torch


def network():
    model = nn.Sequential().add(nn.SpatialConvolution(1, 2, 3, 3)).add(nn.SpatialMaxPooling(2, 2))
    return model.add(nn.View(8)).add(nn.Linear(8, 3)).float()


def test_cuda_tensors_compare_with_the_cpus():
    x = torch.randn(3, 4).float()
    testing.assert_close(Table(weights=x), Table(weights=x.cuda()))
    assert not torchlegacy.compare(x, x.cuda().add(1)).matches


def test_a_model_converts_to_a_file_without_cuda(tmp_path):
    model = network().cuda()
    flat = model.getParameters()[0]
    assert export.convert(model, tmp_path / "cpu.t7", input_size=(2, 1, 6, 6)).check.agrees
    assert b"Cuda" not in (tmp_path / "cpu.t7").read_bytes()
    loaded = torch.load(tmp_path / "cpu.t7")
    assert loaded.get(1).weight.storage() is loaded.get(4).bias.storage()
    np.testing.assert_array_equal(loaded.get(1).weight.storage(), flat)
    assert torch.type(model.get(1).weight) == "torch.CudaTensor"


def test_a_model_converts_to_arrays(tmp_path):
    model = network()
    export.convert(model, tmp_path / "cpu.npz")
    export.convert(model.cuda(), tmp_path / "gpu.npz")
    with np.load(tmp_path / "cpu.npz") as expected, np.load(tmp_path / "gpu.npz") as got:
        np.testing.assert_equal(dict(got), dict(expected))


def test_models_in_dicts_and_lists_leave_the_gpu_too(tmp_path):
    model = network().cuda()
    export.convert({"nets": [model], "best": model}, tmp_path / "cpu.t7")
    assert b"Cuda" not in (tmp_path / "cpu.t7").read_bytes()
    loaded = torch.load(tmp_path / "cpu.t7")
    assert loaded.nets[1] is loaded.best
