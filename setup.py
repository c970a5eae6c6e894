"""The native build; pyproject.toml holds everything else."""

import sys
from pathlib import Path

from setuptools import setup

sys.path.insert(0, str(Path(__file__).parent))

from buildtools.cuda_sources import BuildWithCuda
from buildtools.extensions import BuildKernels, extensions

if __name__ == "__main__":
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildKernels, "build_py": BuildWithCuda})
