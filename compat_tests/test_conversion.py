"""Each model that Torch7 saved converts, and gives in ONNX Runtime and in PyTorch what it gave in Torch7."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch as pytorch

from tests.export.conversion import imported, run_onnx
from torchlegacy import torch
from torchlegacy.cli import main

MADE = Path(__file__).parent / "files" / "made"
MODELS = [entry for entry in json.loads((MADE / "manifest.json").read_text()) if "forward" in entry]


def run_python(path, x):
    return imported(path).load()(pytorch.tensor(x)).detach().numpy()


def run_t7(path, x):
    assert not any(name in path.read_bytes() for name in (b"cudnn.", b"Cuda", b"DataParallelTable", b"nn.GPU"))
    model = torch.load(path)
    model.evaluate()
    return np.asarray(model.forward(torch.from_numpy(x)))


RUNNERS = {"onnx": lambda path, x: run_onnx(path.read_bytes(), [x])[0], "py": run_python, "t7": run_t7}


@pytest.mark.parametrize("sized", [False, True])
@pytest.mark.parametrize("suffix", RUNNERS)
@pytest.mark.parametrize("entry", MODELS, ids=lambda entry: entry["file"])
def test_converted(entry, suffix, sized, tmp_path):
    forward, out = entry["forward"], tmp_path / f"model.{suffix}"
    x, expected = np.load(MADE / forward["input"]), np.load(MADE / forward["output"])
    options = ["--key", ".".join(forward["path"])] * bool(forward["path"])
    options += ["--input-size", "x".join(map(str, x.shape))] * sized
    assert main(["convert", str(MADE / entry["file"]), str(out), *options]) == 0
    result = RUNNERS[suffix](out, np.concatenate([x, x, x]))
    np.testing.assert_allclose(result, np.concatenate([expected] * 3), rtol=1e-4, atol=1e-4, strict=True)
