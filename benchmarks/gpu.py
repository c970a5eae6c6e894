"""Times the CUDA kernels beside PyTorch and plain CuPy, and says whether each target holds. Needs a GPU."""

from __future__ import annotations

import argparse
import importlib
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

LEAST_SHARE_OF_COPY = 0.9
#: Two kernels at the speed of memory differ by this much from run to run.
LEVEL = 0.98
MOST_TIMES_PYTORCH = 1.5
PLANES, SIDE = 64, 56

Call = Callable[[], Any]


class Stream(NamedTuple):
    name: str
    #: How many times it must read or write a tensor of the input's size.
    passes: int
    torchlegacy: Call
    pytorch: Call
    cupy: Call


def seconds_of(call: Call, wait: Call, calls: int, rounds: int = 5) -> float:
    """The best round's time for a call, with its share of the launching. The first round compiles."""
    times = []
    for _ in range(rounds + 1):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        times.append((time.perf_counter() - start) / calls)
    return min(times[1:])


def streams(x: Any) -> list[Stream]:
    """All three libraries work on the same memory."""
    import cupy
    import torch as pytorch

    from torchlegacy import THNN, torch

    gradient, out = x.clone().normal(), x.clone()
    slopes, sums = x.new(PLANES).fill(0.25), x.new(PLANES).zero()
    tx, t_gradient, t_out, t_slopes = map(pytorch.from_dlpack, (x, gradient, out, slopes))
    cx, c_gradient, c_out, c_slopes = map(cupy.from_dlpack, (x, gradient, out, slopes.view(1, PLANES, 1, 1)))
    aten, spread = pytorch.ops.aten, t_slopes.view(1, PLANES, 1, 1)

    def prelu_backward() -> None:
        THNN.PReLU_updateGradInput(x, gradient, out, slopes, PLANES)
        THNN.PReLU_accGradParameters(x, gradient, out, slopes, sums, None, None, PLANES, 1)

    return [
        Stream(
            "Threshold forward",
            2,
            lambda: THNN.Threshold_updateOutput(x, out, 0.1, 0, False),
            lambda: aten.threshold.out(tx, 0.1, 0, out=t_out),
            lambda: cupy.where(cx > 0.1, cx, 0),
        ),
        Stream(
            "Threshold backward",
            3,
            lambda: THNN.Threshold_updateGradInput(x, gradient, out, 0.1, 0, False),
            lambda: aten.threshold_backward.grad_input(t_gradient, tx, 0.1, grad_input=t_out),
            lambda: cupy.where(cx > 0.1, c_gradient, 0),
        ),
        Stream(
            "PReLU forward",
            2,
            lambda: THNN.PReLU_updateOutput(x, out, slopes, PLANES),
            lambda: pytorch.prelu(tx, t_slopes),
            lambda: cupy.where(cx > 0, cx, cx * c_slopes),
        ),
        Stream(
            "PReLU backward, both passes",
            5,
            prelu_backward,
            lambda: aten._prelu_kernel_backward(t_gradient, tx, spread)[1].sum((0, 2, 3)),
            lambda: (
                cupy.where(cx > 0, c_gradient, c_gradient * c_slopes),
                cupy.where(cx > 0, 0, cx * c_gradient).sum((0, 2, 3)),
            ),
        ),
        Stream(
            "clip",
            2,
            lambda: torch.clip(out, x, -1, 1),
            lambda: pytorch.clamp(tx, -1, 1, out=t_out),
            lambda: cupy.clip(cx, -1, 1, out=c_out),
        ),
    ]


def report_streams(batch: int, wait: Call) -> bool:
    from torchlegacy import torch

    x = torch.randn(1).cuda().resize(batch, PLANES, SIDE, SIDE).normal()
    twin, size = x.clone(), x.nElement() * x.elementSize()
    runtime = importlib.import_module("cupy").cuda.runtime
    addresses = twin.data(True), x.data(True)
    bandwidth = 2 * size / seconds_of(lambda: runtime.memcpyAsync(*addresses, size, runtime.memcpyDefault, 0), wait, 20)
    print(f"A copy of {size / 2**20:,.0f} MiB reads and writes {bandwidth / 1e9:,.0f} GB/s.\n")
    print("| Workload | torchlegacy, µs | PyTorch | CuPy | Share of the copy's bandwidth | Target |")
    print("|---|--:|--:|--:|--:|---|")
    all_hold = True
    for stream in streams(x):
        ours, pytorch, cupy = (seconds_of(call, wait, 20) for call in (stream.torchlegacy, stream.pytorch, stream.cupy))
        share = stream.passes * size / ours / bandwidth
        holds = share >= LEAST_SHARE_OF_COPY and pytorch / ours >= LEVEL
        times = " | ".join(f"{seconds * 1e6:,.0f}" for seconds in (ours, pytorch, cupy))
        print(f"| {stream.name} | {times} | {share:.0%} | {'holds' if holds else 'missed'} |")
        all_hold &= holds
    return all_hold


def report_training(batch: int, wait: Call) -> bool:
    import torch as pytorch

    pytorch.backends.cuda.matmul.allow_tf32 = pytorch.backends.cudnn.allow_tf32 = False
    pytorch.backends.cudnn.benchmark = True
    ours, theirs = (
        seconds_of(
            importlib.import_module(f"benchmarks.programs.resnet18_{name}").prepare(batch, device="cuda"), wait, 5
        )
        for name in ("torchlegacy", "pytorch")
    )
    holds = ours <= MOST_TIMES_PYTORCH * theirs
    print(
        f"\nA ResNet-18 step on {batch} images takes {ours * 1e3:.1f} ms, {ours / theirs:.2f} times PyTorch's "
        f"{theirs * 1e3:.1f} ms in float32 without TF32. The target {'holds' if holds else 'is missed'}."
    )
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--samples", type=int, default=1024, help="of 64x56x56, for the streaming kernels")
    parser.add_argument("--batch", type=int, default=64, help="of ResNet-18")
    options = parser.parse_args()
    os.environ["TORCHLEGACY_DEVICE"] = "cuda"
    from torchlegacy import cutorch

    print(cutorch.getDeviceProperties(cutorch.getDevice()).name)
    outcomes = report_streams(options.samples, cutorch.synchronize), report_training(options.batch, cutorch.synchronize)
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    raise SystemExit(main())
