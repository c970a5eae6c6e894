"""Each port prints what its Lua original printed on Torch7."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["convnet", "lstm"])
def test_the_port_prints_the_recording(name):
    folder = Path(__file__).parents[1] / "examples" / name
    done = subprocess.run([sys.executable, "train.py"], cwd=folder, capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", (folder / "expected.txt").read_text())
