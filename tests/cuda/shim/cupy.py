"""Stands in for the part of CuPy that torchlegacy uses, with two GPUs. tests/test_cuda.py holds it against CuPy."""

import ctypes
import os
import threading
from types import ModuleType, SimpleNamespace

from tests.cuda.shim import building, memory, thrust

DEVICE_COUNT = 2
#: The size of each copy from a GPU to the host.
downloads = []


class _Current(threading.local):
    device = 0


_current = _Current()


class CUDARuntimeError(RuntimeError):
    pass


def _set_device(number):
    if not 0 <= number < DEVICE_COUNT:
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    _current.device = number


def _memcpy_async(dst, src, size, kind, stream):
    direction = memory.holds(src), memory.holds(dst)
    assert direction == {1: (False, True), 2: (True, False), 3: (True, True), 4: direction}[kind]
    if direction == (True, False):
        downloads.append(size)
    with memory.opened():
        ctypes.memmove(dst, src, size)


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = _current.device if device is None else device

    def __enter__(self):
        self._before = _current.device
        _set_device(self.id)
        return self

    def __exit__(self, *exception):
        _set_device(self._before)

    def synchronize(self):
        pass


class Stream:
    ptr = 0

    def synchronize(self):
        pass


class Module:
    def load(self, cubin):
        building.runtime().shim_launch.restype = ctypes.c_char_p
        self._library, self._device = ctypes.PyDLL(os.fsdecode(cubin)), _current.device

    def get_function(self, name):
        kernel = ctypes.byref(ctypes.c_char.in_dll(self._library, name))

        def launch(grid, block, args):
            assert _current.device == self._device, "a module belongs to the device that loaded it"
            assert all(argument.size == 1 for argument in args)
            assert sum(argument.nbytes for argument in args) <= 4096, "CUDA's limit on parameters"
            values = (ctypes.c_void_p * len(args))(*[argument.__array_interface__["data"][0] for argument in args])
            sizes = (ctypes.c_int * len(args))(*[argument.nbytes for argument in args])
            with memory.busy:
                fault = building.runtime().shim_launch(kernel, *grid, *block, len(args), values, sizes)
            assert not fault, fault

        return launch


cuda = ModuleType("cupy.cuda")
cuda.Device, cuda.Module, cuda.Stream = Device, Module, Stream
cuda.alloc = lambda size: memory.MemoryPointer(size, _current.device)
cuda.get_current_stream = Stream
cuda.thrust = thrust
cuda.runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    getDevice=lambda: _current.device,
    getDeviceCount=lambda: DEVICE_COUNT,
    setDevice=_set_device,
    memGetInfo=lambda: (memory.TOTAL - memory.used, memory.TOTAL),
    memcpyAsync=_memcpy_async,
    memcpyHostToDevice=1,
    memcpyDeviceToHost=2,
    memcpyDefault=4,
)
