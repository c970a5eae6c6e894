"""Compiles kernels for the host. The libraries are kept in build/shim, under the hash of all that went into them."""

import ctypes
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

from torchlegacy._cuda import sources

HERE = Path(__file__).parent
FOLDER = HERE.parents[2] / "build" / "shim"
# A GPU faults on a misaligned pack, and so does this.
FLAGS = (
    "-std=c++17 -Og -w -shared -fPIC -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-exceptions -U_FORTIFY_SOURCE"
)
CHECKS = "-fsanitize=alignment -fsanitize-undefined-trap-on-error"


def _with_headers(file):
    text = sources.texts()[file]
    return text + "".join(map(_with_headers, re.findall(r'#include "(.+)"', text)))


def _library(code, depends_on=""):
    key = code + depends_on + (HERE / "device.h").read_text() + FLAGS + CHECKS
    path = FOLDER / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.so"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        command = [
            "c++",
            *FLAGS.split(),
            *CHECKS.split(),
            f"-I{HERE}",
            f"-I{sources.FOLDER}",
            "-xc++",
            "-",
            "-o",
            draft,
        ]
        built = subprocess.run(command, input=code, capture_output=True, text=True)
        assert not built.returncode, built.stderr[:4000]
        draft.replace(path)
    return path


@cache
def runtime():
    """As a PyDLL it keeps the GIL, so that threads launch one at a time."""
    return ctypes.PyDLL(_library((HERE / "runtime.cpp").read_text()), mode=ctypes.RTLD_GLOBAL)


@cache
def _libraries_of(file, expressions):
    lines = ['#include "device.h"', f'#include "{file}"', 'extern "C" {']
    lines += [f"ShimKernel k{at} = shim_kernel<{name}>({name});" for at, name in enumerate(expressions)]
    return _library("\n".join([*lines, "}"]), _with_headers(file))


def compiled(file, expression, capability):
    """Stands for the compiler's function. A run of the host's compiler is slow to start, so it does a whole batch."""
    from tests.cuda.declared import batches

    batch = next(expressions for name, expressions in batches() if name == file and expression in expressions)
    return os.fsencode(_libraries_of(file, batch)), f"k{batch.index(expression)}"
