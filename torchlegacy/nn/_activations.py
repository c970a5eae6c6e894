"""Element-wise transfer functions."""

from __future__ import annotations

from typing import Any

from torchlegacy import THNN, torch
from torchlegacy._base.errors import TorchTypeError
from torchlegacy._kernels import views
from torchlegacy._kernels.elements import is_number
from torchlegacy.nn._checks import as_tensor, refusal
from torchlegacy.nn._module import Module


class Threshold(Module):
    """x where it exceeds the threshold, and `val` elsewhere."""

    inplace: Any = False

    def __init__(self, th: float | None = None, v: float | None = None, ip: bool | None = None) -> None:
        super().__init__()
        self.threshold = 1e-6 if th is None else th
        self.val = 0 if v is None else v
        self.inplace = False if ip is None else ip
        if not (is_number(self.threshold) and is_number(self.val) and isinstance(self.inplace, bool)):
            raise TorchTypeError("expected a threshold, a value and a boolean for in-place", function=self._typename)
        self.validateParameters()

    def validateParameters(self) -> None:
        if self.inplace and self.val > self.threshold:
            raise refusal(self, f"in place, the value ({self.val}) must not exceed the threshold ({self.threshold})")

    def updateOutput(self, input: Any) -> Any:
        if self.inplace:
            self.validateParameters()
        THNN.Threshold_updateOutput(input, self.output, self.threshold, self.val, self.inplace)
        return self.output

    def updateGradInput(self, input: Any, gradOutput: Any) -> Any:
        if self.inplace:
            self.validateParameters()
        THNN.Threshold_updateGradInput(input, gradOutput, self.gradInput, self.threshold, self.val, self.inplace)
        return self.gradInput


class ReLU(Threshold):
    """max(0, x)."""

    def __init__(self, inplace: bool | None = None) -> None:
        super().__init__(0, 0, inplace)


class PReLU(Module):
    """x where it is positive, and elsewhere x times a learned slope: one for all, or one for each plane."""

    _scratch = ("gradWeightBuf", "gradWeightBuf2")

    def __init__(self, nOutputPlane: float | None = None) -> None:
        super().__init__()
        self.nOutputPlane = nOutputPlane or 0
        self.weight = torch.Tensor(nOutputPlane or 1).fill(0.25)
        self.gradWeight = torch.Tensor(nOutputPlane or 1).zero()

    def _batched(self, input: Any) -> bool:
        """Whether a 3-D input is batch x planes x length, which THNN would read as planes x height x width."""
        return bool(as_tensor(self, input)._ndim == 3 and input._shape[1] == self.nOutputPlane)

    def _run(self, kernel: Any, input: Any, result: Any, *gradOutput: Any) -> Any:
        if self._batched(input):
            input = views.unsqueeze(input, 3)
            kernel(input, *gradOutput, result, self.weight, self.nOutputPlane)
            return views.set_to(result, views.select(result, 3, 0))
        kernel(input, *gradOutput, result, self.weight, self.nOutputPlane)
        return result

    def updateOutput(self, input: Any) -> Any:
        return self._run(THNN.PReLU_updateOutput, input, self.output)

    def updateGradInput(self, input: Any, gradOutput: Any) -> Any:
        return self._run(THNN.PReLU_updateGradInput, input, self.gradInput, gradOutput)

    def accGradParameters(self, input: Any, gradOutput: Any, scale: Any = 1) -> Any:
        input = views.unsqueeze(input, 3) if self._batched(input) else input
        THNN.PReLU_accGradParameters(
            input, gradOutput, None, self.weight, self.gradWeight, None, None, self.nOutputPlane, scale
        )
        return self.gradWeight
