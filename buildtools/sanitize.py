"""Builds a copy of the tree with the sanitizers, and runs pytest there on the arguments given."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from buildtools.extensions import instruction_sets
from torchlegacy._kernels import cpu

COPY = Path("build", "sanitize")
#: With the C that Cython wrote and the shim's kernels, which need not be made again.
KEPT_OF_BUILD = ("cython", "loops", "shim")


def copy_tree() -> None:
    """Times are kept, so that the copy's build is incremental."""
    leave_out = shutil.ignore_patterns(".*", "build", "dist", "*.so", "*.egg-info", "__pycache__", *instruction_sets())
    shutil.copytree(".", COPY, ignore=leave_out, dirs_exist_ok=True)
    for name in KEPT_OF_BUILD:
        if Path("build", name).is_dir():
            shutil.copytree(Path("build", name), COPY / "build" / name, dirs_exist_ok=True)


def library_of_gcc(name: str) -> str:
    return subprocess.run(
        ["gcc", f"-print-file-name={name}"], capture_output=True, text=True, check=True
    ).stdout.strip()


def main() -> int:
    copy_tree()
    environment = os.environ | {"TORCHLEGACY_SANITIZE": "1", "TORCHLEGACY_ISA": cpu.INSTRUCTION_SET}
    subprocess.run(
        [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"], cwd=COPY, env=environment, check=True
    )
    environment |= {
        "PYTHONPATH": str(COPY.resolve()),
        # Python is not built with the sanitizer, whose library must load first, and must find C++'s exceptions then.
        "LD_PRELOAD": f"{library_of_gcc('libasan.so')} {library_of_gcc('libstdc++.so')}",
        # Python frees little at its exit, and tests ask for more memory than there is.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2:abort_on_error=1",
        "UBSAN_OPTIONS": "print_stacktrace=1:abort_on_error=1",
    }
    # A report must reach the terminal before the process ends.
    command = [sys.executable, "-m", "pytest", "--capture=sys", *sys.argv[1:]]
    return subprocess.run(command, cwd=COPY, env=environment).returncode


if __name__ == "__main__":
    raise SystemExit(main())
