"""The main job: the port prints what Torch7 printed, and `compare` proves its results."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "examples" / "digits", tmp_path / "digits")


def run(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def compare(folder):
    return run(folder, "-m", "torchlegacy", "compare", "recorded.t7", "run.t7", "--rtol", "1e-9", "--atol", "1e-9")


def test_the_port_reproduces_the_recording(folder):
    assert run(folder, "train.py").stdout == (folder / "expected.txt").read_text()
    assert compare(folder).returncode == 0


def test_another_seed_differs(folder):
    assert run(folder, "train.py", "-seed", "8").returncode == 0
    compared = compare(folder)
    assert compared.returncode == 1
    assert "model.modules[2].weight" in compared.stdout


def test_the_recording_cannot_be_overwritten(folder):
    recorded = (folder / "recorded.t7").read_bytes()
    assert run(folder, "train.py", "-save", "./recorded.t7").returncode == 1
    assert (folder / "recorded.t7").read_bytes() == recorded
