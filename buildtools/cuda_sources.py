"""Ships cuda/ inside the package. As a package of its own it would hide NVIDIA's `cuda`, which CuPy imports."""

from __future__ import annotations

import shutil
from pathlib import Path

from setuptools.command.build_py import build_py


class BuildWithCuda(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            target = Path(self.build_lib, "torchlegacy", "_cuda", "cuda")
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree("cuda", target)
