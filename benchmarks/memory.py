"""A process's resident memory in bytes, by Linux's own count. `ru_maxrss` would start at that of the parent."""

from __future__ import annotations

import ctypes
import re
from pathlib import Path

MIB = 2**20


def _status(field: str, process: int | str) -> int:
    status = Path(f"/proc/{process}/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 if found else 0


def resident(process: int | str = "self") -> int:
    return _status("VmRSS", process)


def peak(process: int | str = "self") -> int:
    return _status("VmHWM", process)


def restart_peak() -> int:
    """Lowers this process's peak to what is resident now, and returns that."""
    # Freed memory that stays resident would hide what is allocated next.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    if resident():
        Path("/proc/self/clear_refs").write_text("5")
    return resident()
