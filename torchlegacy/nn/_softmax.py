"""Layers that normalise scores over the classes."""

from __future__ import annotations

from typing import Any

from torchlegacy import THNN
from torchlegacy.nn._module import Module


class LogSoftMax(Module):
    """The logarithm of the softmax: over a vector, over each row of a matrix, or over the planes of images."""

    def updateOutput(self, input: Any) -> Any:
        THNN.LogSoftMax_updateOutput(input, self.output)
        return self.output

    def updateGradInput(self, input: Any, gradOutput: Any) -> Any:
        THNN.LogSoftMax_updateGradInput(input, gradOutput, self.gradInput, self.output)
        return self.gradInput
