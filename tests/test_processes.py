"""What only a new process can show: imports, the environment, fork."""

import os
import subprocess
import sys

import pytest

from torchlegacy import TorchError, torch


def printed_by(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_loads_no_heavy_library():
    code = "import sys; from torchlegacy import nn, torch; print({'numpy', 'scipy', 'rich', 'PIL'} & set(sys.modules))"
    assert printed_by(code) == "set()"


def test_the_environment_sets_the_threads():
    torch.setnumthreads(3)
    code = "from torchlegacy import torch; print(torch.getnumthreads())"
    assert printed_by(code, OMP_NUM_THREADS="3") == str(torch.getnumthreads())
    assert printed_by(code, OMP_NUM_THREADS="1") == "1"


def test_a_thread_count_below_one_is_refused():
    with pytest.raises(TorchError, match="at least 1"):
        torch.setnumthreads(0)


def test_fewer_threads_than_asked_for_do_all_the_work():
    code = "from torchlegacy import torch; print(torch.ones(20_000_000, 'torch.FloatTensor').add(1).sum())"
    assert printed_by(code, OMP_NUM_THREADS="4", OMP_THREAD_LIMIT="1") == "40000000.0"


def test_a_forked_child_can_compute():
    code = """
import os
from torchlegacy import torch
x = torch.ones(1_000_000).add(1)
if os.fork() == 0:
    print(x.add(1).sum(), flush=True)
    os._exit(0)
os.wait()
"""
    assert printed_by(code, OMP_NUM_THREADS="2") == "3000000.0"
