"""CUDA's errors as TorchErrors."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from cupy.cuda import driver, runtime

from torchlegacy._base.errors import TorchError, TorchMemoryError

P = ParamSpec("P")
T = TypeVar("T")

_OUT_OF_MEMORY = 2
# After an illegal address, a kernel's timeout and the like, CUDA refuses everything in this process.
_LASTING = (214, 700, 702, 710, 714, 715, 716, 717, 718, 719)


def reporting(function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
            if error.status == _OUT_OF_MEMORY:
                raise TorchMemoryError(f"CUDA has run out of memory ({error})") from None
            hint = "; earlier work may be the cause, and the GPU is lost to this process" * (error.status in _LASTING)
            raise TorchError(f"CUDA reports {error}{hint}") from None

    return call
