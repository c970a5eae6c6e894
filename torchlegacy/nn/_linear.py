"""Fully connected layers."""

from __future__ import annotations

import math
from typing import Any, Self

from torchlegacy import THNN, torch
from torchlegacy.nn._module import Module


class Linear(Module):
    """y = weight x + bias, for a vector or for each row of a matrix."""

    _scratch = ("addBuffer",)
    addBuffer: Any = None

    def __init__(self, inputSize: float, outputSize: float, bias: bool | None = True) -> None:
        super().__init__()
        self.weight = torch.Tensor(outputSize, inputSize)
        self.gradWeight = torch.Tensor(outputSize, inputSize).zero()
        if bias is not False:
            self.bias = torch.Tensor(outputSize)
            self.gradBias = torch.Tensor(outputSize).zero()
        self.reset()

    def noBias(self) -> Self:
        self.bias = self.gradBias = None
        return self

    def reset(self, stdv: Any = None) -> Self:
        bound = 1 / math.sqrt(self.weight.size(2)) if stdv is None else stdv * math.sqrt(3)
        self.weight.uniform(-bound, bound)
        if self.bias is not None:
            self.bias.uniform(-bound, bound)
        return self

    def updateAddBuffer(self, input: Any) -> None:
        """Leaves a 1 for each row of the input in `addBuffer`, for subclasses that add the bias with it."""
        self.addBuffer = (self.addBuffer or input.new()).resize(input.size(1)).fill(1)

    def updateOutput(self, input: Any) -> Any:
        THNN.Linear_updateOutput(input, self.output, self.weight, self.bias, None)
        return self.output

    def updateGradInput(self, input: Any, gradOutput: Any) -> Any:
        THNN.Linear_updateGradInput(input, gradOutput, self.gradInput, self.weight)
        return self.gradInput

    def accGradParameters(self, input: Any, gradOutput: Any, scale: Any = 1) -> Any:
        THNN.Linear_accGradParameters(
            input, gradOutput, None, self.weight, self.bias, self.gradWeight, self.gradBias, None, scale
        )

    def sharedAccUpdateGradParameters(self, input: Any, gradOutput: Any, lr: Any) -> None:
        # The gradient does not depend on the weights, so it may go straight into shared ones too.
        self.defaultAccUpdateGradParameters(input, gradOutput, lr)

    def __str__(self) -> str:
        sizes = f"({self.weight.size(2)} -> {self.weight.size(1)})"
        return self._typename + sizes + (" without bias" if self.bias is None else "")
