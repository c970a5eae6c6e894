"""The GPUs as cutorch needs them, counted from 1. `no_gpu` has the same names."""

from __future__ import annotations

from typing import Any

import cupy
from cupy.cuda import runtime

from torchlegacy._base.errors import TorchMemoryError
from torchlegacy._cuda import memory
from torchlegacy._cuda.failures import reporting
from torchlegacy._cuda.philox import Philox

Generator = Philox
current = memory.current_device

_ALREADY_ENABLED, _NOT_ENABLED = 704, 705


@reporting
def count() -> int:
    return int(runtime.getDeviceCount())


@reporting
def select(device: int) -> None:
    runtime.setDevice(device - 1)


@reporting
def versions() -> tuple[int, int]:
    """Of the driver and of the runtime."""
    return runtime.driverGetVersion(), runtime.runtimeGetVersion()


@reporting
def properties() -> dict[str, Any]:
    found = runtime.getDeviceProperties(current() - 1)
    pitch = runtime.deviceGetAttribute(runtime.cudaDevAttrMaxPitch, current() - 1)
    return {**found, "name": found["name"].decode(errors="replace"), "memPitch": pitch}


@reporting
def memory_usage() -> tuple[int, int]:
    """The free and the total bytes. What the pool keeps for reuse counts as free, as cutorch's cache does."""
    free, total = runtime.memGetInfo()
    return free + cupy.get_default_memory_pool().free_bytes(), total


@reporting
def synchronize() -> None:
    runtime.deviceSynchronize()


@reporting
def allow_peer(peer: int, allowed: bool) -> bool:
    """Whether the current GPU can now reach the other's memory."""
    if not runtime.deviceCanAccessPeer(current() - 1, peer - 1):
        return False
    try:
        (runtime.deviceEnablePeerAccess if allowed else runtime.deviceDisablePeerAccess)(peer - 1)
    except runtime.CUDARuntimeError as error:
        if error.status not in (_ALREADY_ENABLED, _NOT_ENABLED):
            raise
    return allowed


@reporting
def new_stream(non_blocking: bool) -> Any:
    return cupy.cuda.Stream(non_blocking=non_blocking)


def default_stream() -> Any:
    return cupy.cuda.Stream.null


@reporting
def current_stream() -> Any:
    return cupy.cuda.get_current_stream()


@reporting
def use_stream(stream: Any) -> None:
    stream.use()


@reporting
def finish_stream(stream: Any) -> None:
    stream.synchronize()


@reporting
def record_event(stream: Any) -> Any:
    return stream.record(cupy.cuda.Event(disable_timing=True))


@reporting
def await_event(stream: Any, event: Any) -> None:
    stream.wait_event(event)


class _PinnedAllocator:
    @reporting
    def allocate(self, size: int) -> tuple[object, int, int]:
        try:
            pinned = cupy.cuda.alloc_pinned_memory(size)
        except (MemoryError, OverflowError):
            raise TorchMemoryError(f"not enough pinned memory for {size:,} bytes") from None
        return pinned, pinned.ptr, 0


PINNED = _PinnedAllocator()
