"""cunn's container for several GPUs."""

from __future__ import annotations

from typing import Any, Self

from torchlegacy._base.objects import TorchObject, fields
from torchlegacy._base.table import Table, as_table, is_table
from torchlegacy._kernels.classes import kind_named
from torchlegacy._kernels.elements import is_number
from torchlegacy.nn._checks import as_number, check_forward, describe, refusal
from torchlegacy.nn._decorators import Placed
from torchlegacy.nn._devices import gpu_of, to_gpu
from torchlegacy.t7.payloads import read_fields

_FOR_EACH_GPU = ("inputGpu", "outputGpu", "gradInputGpu", "gradOutputGpu")


class DataParallelTable(Placed):
    """Names the devices that would each take a part of the batch. Its one module takes the whole batch instead."""

    _version = 3
    _scratch = ("_input", *_FOR_EACH_GPU)
    deserializeNGPUs: Any = None

    def __init__(self, dimension: Any = None, flattenParams: Any = False, usenccl: Any = False) -> None:
        super().__init__()
        self.dimension = as_number(self, "dimension", dimension)
        self.flattenParams, self.usenccl, self.needsSync = bool(flattenParams), False, False
        self.gpuAssignments, self.typeStr = Table(), "torch.CudaTensor"
        for name in _FOR_EACH_GPU:
            self[name] = Table()

    def add(self, module: Any, gpus: Any = None) -> Self:
        """Takes the module with a table of devices, or a replica of it for each device, of which it keeps the first."""
        if not is_number(gpus) and not (is_table(gpus) and len(gpus)):
            raise refusal(self, f"expected the number of a device or a table of them, got {describe(gpus)}")
        if not len(self.modules):
            super().add(module)
        elif is_table(gpus):
            raise refusal(self, "a table of devices can be given only with the first module")
        self.gpuAssignments = Table(*self.gpuAssignments, *(as_table(gpus) if is_table(gpus) else [gpus]))
        return self

    def backward(self, input: Any, gradOutput: Any = None, scale: Any = 1) -> Any:
        check_forward(self, gradOutput)
        self.gradInput = to_gpu(self._run("backward", input, gradOutput, scale), gpu_of(input))
        return self.gradInput

    def type(self, type: Any = None, tensorCache: Any = None) -> Any:
        if (kind := kind_named(type)) and kind.is_cuda:
            self.typeStr = type  # cunn needs it in a saved model.
        return super().type(type, tensorCache)

    def threads(self, initFunc: Any = None, syncCopies: Any = None) -> Self:
        """There are no replicas that would need threads."""
        return self

    def syncParameters(self) -> None:
        """There are no replicas to copy the parameters to."""

    def flattenParameters(self) -> None:
        """There are no replicas whose copying this would speed up."""

    def write(self, file: Any) -> None:
        file.writeObject(self.gpuAssignments)
        file.writeObject(fields(self))

    def read(self, file: Any, version: int | None = None) -> None:
        if version is None or version >= 2:
            file.readObject()  # The devices, which the fields repeat.
        read_fields(self, file)

    def __str__(self) -> str:
        return f"DataParallelTable: {len(self.gpuAssignments)} x {self.modules[1]}"


class _InTurn(TorchObject, typename="nn.DataParallelTable.Basic"):
    """How Torch7 ran the replicas. Files hold one of these as `impl`, which is only kept."""


class _InThreads(TorchObject, typename="nn.DataParallelTable.Threads"):
    """The other kind of `impl`."""
