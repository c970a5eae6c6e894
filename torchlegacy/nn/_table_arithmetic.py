"""Layers that combine a table of tensors element by element."""

from __future__ import annotations

from typing import Any

from torchlegacy._base.table import Table
from torchlegacy._kernels import views
from torchlegacy.nn._module import Module
from torchlegacy.nn._plumbing import assign, gradient_slots, tensors_of, typed
from torchlegacy.TH._elementwise import cmul, plus
from torchlegacy.TH._pointwise import Pointwise, copy

# A gradient has its input's sizes, which need not be those of the factors.
_multiply_into = Pointwise("arithmetic.multiply", resizes=False)


def combine(result: Any, operation: Any, tensors: list[Any]) -> Any:
    """Folds the tensors from the left into the result, in one pass for each but the first."""
    if len(tensors) == 1:
        return assign(result, tensors[0])
    operation(result, tensors[0], tensors[1])
    for x in tensors[2:]:
        operation(result, result, x)
    return result


class TableLayer(Module, typename=""):
    """A layer whose input, and so its gradient, is a table."""

    def __init__(self) -> None:
        super().__init__()
        self.gradInput = Table()


class CAddTable(TableLayer):
    """The sum. In place, it goes into the first tensor, and each gradient is a view of the output's."""

    inplace: Any = None

    def __init__(self, inplace: bool | None = None) -> None:
        super().__init__()
        self.inplace = inplace

    def updateOutput(self, input: Any) -> Any:
        terms = tensors_of(self, input)
        if self.inplace:
            views.set_to(self.output, terms[0])
        return combine(self.output, plus, terms)

    def updateGradInput(self, input: Any, gradOutput: Any) -> Any:
        terms = tensors_of(self, input)
        gradient = typed(self, gradOutput, terms[0])
        if self.inplace:
            for slot in gradient_slots(self, [views.empty(gradient._kind)] * len(terms)):
                views.set_to(slot, gradient)
        else:
            for slot in gradient_slots(self, terms):
                copy(slot, gradient)
        return self.gradInput


class CMulTable(TableLayer):
    """The product."""

    _scratch = ("tout",)

    def updateOutput(self, input: Any) -> Any:
        return combine(self.output, cmul, tensors_of(self, input))

    def updateGradInput(self, input: Any, gradOutput: Any) -> Any:
        factors = tensors_of(self, input)
        for position, slot in enumerate(gradient_slots(self, factors)):
            product = gradOutput
            for factor in factors[:position] + factors[position + 1 :]:
                product = _multiply_into(slot, product, factor)
            if product is not slot:
                copy(slot, typed(self, gradOutput, slot))
        return self.gradInput
