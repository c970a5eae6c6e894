"""Times rows in one library. Each library runs in a process of its own, so that no two thread pools compete."""

from __future__ import annotations

import dataclasses
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.rows import Row

BATCH_SECONDS = 0.002
LEAST_BATCHES = 3

LUA_ROW = """do
%(inputs)s
%(setup)s
local function run(n)
  local timer = torch.Timer()
  for _ = 1, n do %(timed)s end
  return timer:time().real
end
local n, best, batches = 1, math.huge, 0
while run(n) < %(batch)s do n = n * 2 end
local timer = torch.Timer()
while batches < %(least)s or timer:time().real < %(seconds)s do
  best, batches = math.min(best, run(n) / n), batches + 1
end
io.write(best, "\\n")
end
collectgarbage()
"""


class Measurement(NamedTuple):
    seconds: float
    #: The process's peak resident memory in bytes, after the row and before it, when the library had been imported.
    peak: float = 0
    at_start: float = 0


def measure(library: str, rows: Sequence[Row], threads: int, seconds: float) -> dict[Row, Measurement]:
    """The best time of each row."""
    jobs = [[row for row in rows if not row.is_weighed], *([row] for row in rows if row.is_weighed)]
    return {
        row: result
        for job in filter(None, jobs)
        for row, result in zip(job, _in_one_process(library, job, threads, seconds), strict=True)
    }


def _in_one_process(library: str, rows: Sequence[Row], threads: int, seconds: float) -> list[Measurement]:
    # These two would keep OpenBLAS from its best kernels.
    environment = {
        name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    environment |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job")
        if library == "torch7":
            found_here = f"package.path = [[{Path(__file__).parent / '?.lua'};]] .. package.path\n"
            job.write_text(found_here + "require 'nn'\n" + "".join(_lua(row, seconds) for row in rows))
            command = ["th", str(job)]
        else:
            job.write_text(json.dumps([dataclasses.asdict(row) for row in rows]))
            command = [sys.executable, "-m", __name__, library, str(job), str(seconds)]
        printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [Measurement(*map(float, line.split())) for line in printed.splitlines()]


def _lua(row: Row, seconds: float) -> str:
    setup, timed = row.code("torch7")
    inputs = [
        f"local {name} = torch.FloatTensor({', '.join(map(str, shape))}):normal()" for name, shape in row.inputs.items()
    ]
    return LUA_ROW % {
        "inputs": "\n".join(inputs),
        "setup": setup,
        "timed": timed,
        "batch": BATCH_SECONDS,
        "least": LEAST_BATCHES,
        "seconds": seconds,
    }


def _load(library: str) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """The names that a library's code may use, and what turns an array into a tensor in the library's own memory."""
    import numpy as np

    if library == "numpy":
        return {"np": np}, np.copy
    if library == "pytorch":
        import warnings

        import torch as pytorch

        warnings.simplefilter("ignore")
        return {"torch": pytorch, "nn": pytorch.nn}, lambda array: pytorch.from_numpy(array).clone()
    import torchlegacy

    names = {name: getattr(torchlegacy, name) for name in ("torch", "nn", "Table")}
    return names, lambda array: names["torch"].from_numpy(array).clone()


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _measure_here(library: str, row: Row, seconds: float) -> Measurement:
    import numpy as np

    names, convert = _load(library)
    if row.is_weighed:
        exec(row.code(library)[0].partition("\n")[0], names)  # A program's first line imports it.
    at_start = _peak_bytes()
    rng = np.random.default_rng(0)
    names |= {name: convert(rng.standard_normal(shape, np.float32)) for name, shape in row.inputs.items()}
    setup, timed = row.code(library)
    exec(setup, names)
    # As local variables, the names cost next to nothing, and the timed line may assign to them.
    as_locals = "; ".join(f"{name} = _names[{name!r}]" for name in names if not name.startswith("_"))
    timer = timeit.Timer(timed, as_locals, globals={"_names": names})
    timer.timeit(1)
    calls = 1
    while timer.timeit(calls) < BATCH_SECONDS:
        calls *= 2
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < LEAST_BATCHES or time.perf_counter() < deadline:
        times.append(timer.timeit(calls) / calls)
    return Measurement(min(times), _peak_bytes(), at_start)


if __name__ == "__main__":
    for fields in json.loads(Path(sys.argv[2]).read_text()):
        print(*_measure_here(sys.argv[1], Row(**fields), float(sys.argv[3])))
