"""Calls everything in `torch` and `TH` with wrong arguments, and prints each call that ends badly.

    python -m tests.api.bad_calls SEED CALLS_PER_FUNCTION [PATTERN]

It runs in a process of its own, since a fault may be a signal or a hang, and since it caps its memory.
"""

import faulthandler
import math
import operator
import random
import re
import resource
import sys
from pathlib import Path

import numpy as np
import scipy.linalg

from torchlegacy import TH, Table, TorchError, torch
from torchlegacy._kernels.classes import Storage, Tensor

TYPES = ("Byte", "Char", "Short", "Int", "Long", "Float", "Double", "Float", "Double", "Half")
USUAL_NUMBERS = (1, 1, 1, 2, 2, 3, 0)
# Nothing in between: a size must either be small or fail to be allocated.
ODD_NUMBERS = (0, -1, -7, 0.5, 17, 1e-320, 2**40, 2**62, 2**63 - 1, -(2**63) + 1, 2**64, 10**400, -1e300, math.nan)
ODD_NUMBERS += (math.inf, -math.inf)
ODD_VALUES = (
    None,
    True,
    "",
    "x",
    "2",
    "\ud800",
    b"x",
    1j,
    slice(1, 2),
    ...,
    lambda *_: "x",
    lambda *_: None,
    np.float32(2),
    np.ones(2),
)
OPERATORS = (operator.getitem, operator.setitem, operator.delitem, str, list, np.asarray)
# These start processes, or reach files or modules that their arguments name, or reshape the library itself.
LEFT_OUT = re.compile("PipeFile|DiskFile|include|packageLuaPath|save|load|class_|setmetatable|setnumthreads|setdefault")


class Arguments:
    """Makes the arguments of one call. Most are plausible, so that the call gets past its first checks."""

    def __init__(self, rng):
        self.rng = rng
        self.type = rng.choice(TYPES)
        self.shape = [rng.choice((1, 2, 3, 3)) for _ in range(rng.randint(1, 3))]
        self.tensors = []

    def number(self):
        return self.rng.choice(USUAL_NUMBERS if self.rng.random() < 0.7 else ODD_NUMBERS)

    def tensor(self, type_name=None, ndim=0):
        rng, cls = self.rng, getattr(torch, f"{type_name or self.type}Tensor")
        earlier = [x for x in self.tensors if type(x) is cls and is_sound(x)]
        if earlier and rng.random() < 0.2:
            x = rng.choice(earlier)
            x = x if rng.random() < 0.5 or x.dim() == 0 else x.transpose(1, x.dim())
        else:
            shape = self.shape[:1] * ndim or self.shape
            x = cls(*(shape if rng.random() < 0.85 else [rng.randint(1, 4) for _ in range(rng.randint(1, 4))]))
            x = self.spoiled(x.copy(torch.DoubleTensor([rng.choice((1, 1, 1, 1, 1, 2)) for _ in range(x.numel())])))
        self.tensors.append(x)
        return x

    def spoiled(self, x):
        match self.rng.randrange(24):
            case 0 | 1:
                return x.new()
            case 2:
                x.storage().resize(self.rng.randrange(x.numel()))
            case 3:
                return x.new(x.storage(), 1, x.size(), torch.LongStorage(x.dim()).fill(self.rng.randint(0, 1)))
            case 4 | 5:
                x.storage()[self.rng.randint(1, x.numel())] = self.rng.choice(ODD_NUMBERS)
            case 6 | 7 | 8:
                return torch.from_numpy(np.array(x))
            case 9:
                return x.view(*[1] * (16 - x.dim()), *x.size())
        return x

    def anything(self):
        rng = self.rng
        makers = (
            self.tensor,
            self.number,
            lambda: self.tensor(rng.choice(TYPES)),
            lambda: rng.choice(ODD_VALUES),
            lambda: rng.choice((list, tuple, lambda items: Table(*items)))(self.several(self.anything, 2)),
            lambda: self.of_type(rng.choice(("LongStorage", "Storage"))),
        )
        return rng.choice(makers)()

    def several(self, make, most=3):
        return [make() for _ in range(self.rng.randint(0, most))]

    def of_type(self, name, ndim=0, options=()):
        if name.endswith("Tensor"):
            return self.tensor(name.removesuffix("Tensor").removeprefix("Any"), ndim)
        if name in ("number", "int", "position", "dim", "sizes"):
            return self.number()
        if name.endswith("Storage"):
            return getattr(torch, name if name == "LongStorage" else f"{self.type}Storage")(self.several(self.number))
        if name == "tensors":
            return self.several(self.tensor)
        choices = {"boolean": (True, False), "flag": (True, 0), "option": options, "Generator": (torch.Generator(),)}
        return self.rng.choice(choices[name]) if name in choices else self.anything()

    def for_call_of(self, function, owner):
        if forms := getattr(function, "forms", None):
            form = self.rng.choice(forms)
            given = [form.parameters[position] for position in self.rng.choice(list(form.variants()))]
            arguments = [
                self.of_type(p.type, p.ndim, p.options) if self.rng.random() < 0.95 else self.anything() for p in given
            ]
            return arguments + (self.several(self.number) if given and given[-1].type == "sizes" else [])
        first = [self.of_type(owner.__name__) if owner in (Tensor, Storage) else owner()] if owner else []
        if function in OPERATORS:
            return first + [self.anything() for _ in range((1, 2, 1, 0, 0, 0)[OPERATORS.index(function)])]
        return first + self.several(self.anything, 2) + self.several(self.number, self.rng.choice((0, 0, 4)))


def is_sound(x):
    reach = x.storageOffset() + sum((size - 1) * step for size, step in zip(x.size(), x.stride(), strict=True))
    return x.dim() == 0 or reach <= len(x.storage())


def state_of(x):
    return x._shape, x._strides, x._offset, x._storage and bytes(memoryview(x._storage))


def shown(value):
    if isinstance(value, Tensor):
        return f"{type(value).__name__}{value._shape}{value._strides}{'' if is_sound(value) else ' shrunk'}"
    if isinstance(value, list | tuple | Table | Storage):
        return f"{type(value).__name__}[{', '.join(map(shown, value))}]"
    return f"{value!r:.30}"


def targets():
    for package in (torch, TH):
        for name in package.__all__:
            if callable(getattr(package, name)):
                yield f"{package.__name__}.{name}", getattr(package, name), None
    for owner in (Tensor, Storage):
        for name, function in vars(owner).items():
            if callable(function) and (hasattr(function, "forms") or not name.startswith("_")):
                yield f"{owner.__name__}.{name}", function, owner
        for function in OPERATORS:
            yield f"{owner.__name__}.{function.__name__}", function, owner
    for owner in (torch.MemoryFile, torch.Timer, torch.Generator):
        for name in dir(owner):
            if not name.startswith("_"):
                yield f"{owner.__name__}.{name}", getattr(owner, name), owner


def fault_of(function, arguments, tensors):
    before = [state_of(x) for x in tensors]
    try:
        function(*arguments)
    except TorchError as error:
        return None if before == [state_of(x) for x in tensors] else f"changed an argument, and said {error!s:.70}"
    except Exception as error:
        return f"{error!r:.100}"
    return None


def cap_memory():
    scipy.linalg.inv(np.eye(300))  # BLAS takes its buffers before the cap is set
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30, resource.getrlimit(resource.RLIMIT_AS)[1]))
    faulthandler.enable()


def main(seed, calls, pattern=""):
    cap_memory()
    for name, function, owner in targets():
        if LEFT_OUT.search(name) or not re.search(pattern, name):
            continue
        print(name, file=sys.stderr)
        faulthandler.dump_traceback_later(30, exit=True)
        rng = random.Random(f"{seed} {name}")
        for _ in range(int(calls)):
            maker = Arguments(rng)
            arguments = maker.for_call_of(function, owner)
            if fault := fault_of(function, arguments, maker.tensors):
                print(f"{name}({', '.join(map(shown, arguments))}): {fault}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
