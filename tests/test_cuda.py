"""The CUDA path, as far as it can be checked without a GPU."""

import ast
import multiprocessing
import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import cupy
import pytest

from tests.cuda.declared import batches
from torchlegacy import TorchError
from torchlegacy._cuda import compiler, exchange, launching, sources
from torchlegacy._kernels.classes import KINDS

ROOT = Path(__file__).parents[1]
EXAMPLE = "fold.cu", "fold_totals<Float, Sum>"


@pytest.mark.parametrize("device", ["shim", "cpu"])
def test_the_cuda_types(device):
    environment = os.environ | {"TORCHLEGACY_TEST_DEVICE": device}
    command = [sys.executable, "-m", "pytest", "-qx", "tests/cuda"]
    tested = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert tested.returncode == 0, tested.stdout[-4000:] + tested.stderr[-4000:]


@pytest.fixture(scope="module")
def apart():
    """Once NVRTC has been told not to optimise, it never fully does again in that process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize(("file", "expressions"), batches(), ids=lambda value: value if isinstance(value, str) else "")
def test_nvrtc_compiles_every_instance(file, expressions, apart):
    # Optimising would take ten times as long; the next test does it for one instance of each kernel.
    code, names = apart.submit(compiler.compile_kernels, file, expressions, "compute_75", "-Ofc=max").result()
    assert all(f".entry {name}(".encode() in code for name in names)


@pytest.mark.parametrize("file", [name for name in sources.texts() if name.endswith(".cu")])
def test_every_kernel_is_declared_and_compiles_to_machine_code(file):
    instances = {kernel.name: max(kernel.expressions()) for kernel in launching.DECLARED if kernel.file == file}
    assert instances.keys() == sources.signatures(file).keys()
    assert len(instances) == sources.texts()[file].count("__global__")
    assert compiler.compile_kernels(file, list(instances.values()), "sm_90")[0].startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("file", "expression"),
    [
        ("map.cu", "map_dense<Float, Float, activations::threshold, 1, 2>"),
        ("map.cu", "map_dense<Float, Float, comparisons::clamp, 1, 2>"),
        ("map.cu", "map_planes<Float, activations::prelu_of_plane, 1>"),
        ("fold.cu", "fold_runs<Float, layer_folds::sum_of_slope_gradients, Sum, 2>"),
    ],
)
def test_streaming_kernels_load_16_bytes_at_a_time(file, expression):
    code = compiler.compile_kernels(file, [expression], "compute_90")[0]
    assert b"ld.global.v4" in code
    assert b".local" not in code


def test_the_cache_is_used_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first = compiler.compiled(*EXAMPLE, 90)
    (kept,) = compiler.cache_folder().iterdir()
    kept.write_bytes(kept.read_bytes()[:-100])
    assert compiler.compiled(*EXAMPLE, 90) == first
    monkeypatch.delattr(compiler, "compile_kernels")
    assert compiler.compiled(*EXAMPLE, 90) == first


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert compiler.compiled(*EXAMPLE, 90)[0].startswith(b"\x7fELF")


def test_gpus_that_the_compiler_does_not_know():
    assert compiler.target_for(990).startswith("compute_")
    with pytest.raises(TorchError, match=r"compute capability 7\.5, not 3\.5"):
        compiler.target_for(35)


def test_cupy_takes_our_description_of_a_tensor():
    x = SimpleNamespace(
        _kind=KINDS["Long"], _shape=(2, 3), _strides=(0, 2), _count=6, _extent=5, _address=512, _device=2
    )
    x._storage = SimpleNamespace(_block=object())
    array = exchange.as_cupy(x)
    assert (array.shape, array.strides, array.dtype, array.data.ptr, array.data.device_id) == (
        (2, 3),
        (0, 16),
        "q",
        512,
        1,
    )
    assert array.data.mem._owner is x._storage._block


def names_used_of_cupy():
    for path in sorted((ROOT / "torchlegacy").rglob("*.py")):
        tree = ast.parse(path.read_text())
        prefixes = {"cupy": "cupy"}
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "cupy":
                prefixes |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        for node in ast.walk(tree):
            first, _, rest = ast.unparse(node).partition(".") if isinstance(node, ast.Attribute) else ("", "", "")
            if first in prefixes:
                yield f"{prefixes[first]}.{rest}".replace("()", "").partition("(")[0]


def test_thrust_takes_the_arguments_of_its_stand_in():
    assert re.findall(r"(\w+)[,)]", cupy.cuda.thrust.argsort.__doc__.splitlines()[0]) == [
        "dtype",
        "idx_start",
        "data_start",
        "keys_start",
        "shape",
    ]


def test_cupy_has_every_name_that_we_use():
    names = set(names_used_of_cupy())
    assert "cupy.cuda.runtime.memcpyAsync" in names
    for name in names:
        value = cupy
        for part in name.split(".")[1:]:
            value = getattr(value, part)
            if callable(value) and not isinstance(value, type):
                break
