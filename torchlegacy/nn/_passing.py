"""Layers that pass their input on with its sizes as they are."""

from __future__ import annotations

from typing import Any, Self

from torchlegacy._base.table import Table, is_table
from torchlegacy._kernels.tensor import TensorBase
from torchlegacy.nn._module import Module


class Borrower(Module, typename=""):
    """A layer whose output or gradient is made of its caller's own tensors, which it must never empty."""

    def clearState(self) -> Self:
        for name in ("output", "gradInput"):
            value = self[name]
            self[name] = type(value)() if isinstance(value, TensorBase) else Table() if is_table(value) else None
        return self


class Identity(Borrower):
    """Returns the very input, whatever it is."""

    def updateOutput(self, input: Any) -> Any:
        self.output = input
        return input

    def updateGradInput(self, input: Any, gradOutput: Any) -> Any:
        self.gradInput = gradOutput
        return gradOutput
