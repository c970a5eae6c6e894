"""Torch7's `cutorch` package: the Cuda types, devices, streams and seeds. Importing it chooses the device."""

from torchlegacy.cutorch._devices import (
    deviceReset,
    getDevice,
    getDeviceCount,
    getDeviceProperties,
    getDriverVersion,
    getKernelPeerToPeerAccess,
    getMemoryUsage,
    getPeerToPeerAccess,
    getRuntimeVersion,
    hasFastHalfInstructions,
    hasHalfInstructions,
    isCachingAllocatorEnabled,
    setDevice,
    setHeapTracking,
    setKernelPeerToPeerAccess,
    setPeerToPeerAccess,
    synchronize,
    synchronizeAll,
    withDevice,
)
from torchlegacy.cutorch._random import getRNGState, initialSeed, manualSeed, manualSeedAll, seed, seedAll, setRNGState
from torchlegacy.cutorch._streams import (
    Event,
    getNumStreams,
    getStream,
    reserveStreams,
    setDefaultStream,
    setStream,
    streamBarrier,
    streamBarrierMultiDevice,
    streamSynchronize,
    streamWaitFor,
    streamWaitForMultiDevice,
)
from torchlegacy.cutorch._types import pinned_constructor as _pinned_constructor

createCudaHostByteTensor = _pinned_constructor("Byte")
createCudaHostIntTensor = _pinned_constructor("Int")
createCudaHostLongTensor = _pinned_constructor("Long")
createCudaHostFloatTensor = _pinned_constructor("Float")
createCudaHostDoubleTensor = _pinned_constructor("Double")
createCudaHostHalfTensor = _pinned_constructor("Half")
createCudaHostTensor = createCudaHostFloatTensor

driverVersion = getDriverVersion()
#: There is a CudaHalfTensor.
hasHalf = True
#: The functions of linear algebra take Cuda tensors.
magma = True

__all__ = [
    "Event",
    "createCudaHostByteTensor",
    "createCudaHostDoubleTensor",
    "createCudaHostFloatTensor",
    "createCudaHostHalfTensor",
    "createCudaHostIntTensor",
    "createCudaHostLongTensor",
    "createCudaHostTensor",
    "deviceReset",
    "driverVersion",
    "getDevice",
    "getDeviceCount",
    "getDeviceProperties",
    "getDriverVersion",
    "getKernelPeerToPeerAccess",
    "getMemoryUsage",
    "getNumStreams",
    "getPeerToPeerAccess",
    "getRNGState",
    "getRuntimeVersion",
    "getStream",
    "hasFastHalfInstructions",
    "hasHalf",
    "hasHalfInstructions",
    "initialSeed",
    "isCachingAllocatorEnabled",
    "magma",
    "manualSeed",
    "manualSeedAll",
    "reserveStreams",
    "seed",
    "seedAll",
    "setDefaultStream",
    "setDevice",
    "setHeapTracking",
    "setKernelPeerToPeerAccess",
    "setPeerToPeerAccess",
    "setRNGState",
    "setStream",
    "streamBarrier",
    "streamBarrierMultiDevice",
    "streamSynchronize",
    "streamWaitFor",
    "streamWaitForMultiDevice",
    "synchronize",
    "synchronizeAll",
    "withDevice",
]
