"""Criteria whose targets are class labels."""

from __future__ import annotations

from typing import Any

from torchlegacy import THNN, torch
from torchlegacy._kernels import views
from torchlegacy._kernels.elements import is_number
from torchlegacy.nn._checks import as_tensor, describe, refusal
from torchlegacy.nn._criterion import Criterion
from torchlegacy.nn._softmax import LogSoftMax


class ClassNLLCriterion(Criterion):
    """Minus the log-probability of each sample's label. Labels count from 1, and `ignoreIndex` is left out."""

    _scratch = ("output_tensor", "target")
    _untyped = ("target",)
    ignoreIndex: Any = -100

    def __init__(self, weights: Any = None, sizeAverage: bool | None = True, ignoreIndex: float | None = None) -> None:
        super().__init__()
        self.sizeAverage = sizeAverage is not False
        self.ignoreIndex = -100 if ignoreIndex is None else ignoreIndex
        self.weights = None if weights is None else as_tensor(self, weights, 1)
        self.output_tensor = torch.zeros(1)
        self.total_weight_tensor = torch.ones(1)
        self.target = torch.zeros(1).long()

    def __len__(self) -> int:
        return 0 if self.weights is None else len(self.weights)

    def _run(self, kernel: Any, input: Any, target: Any, result: Any) -> None:
        labels = torch.LongTensor([target]) if is_number(target) else as_tensor(self, target).long()
        kernel(input, labels, result, self.sizeAverage, self.weights, self.total_weight_tensor, self.ignoreIndex)
        self.target = labels

    def updateOutput(self, input: Any, target: Any = None) -> Any:
        self._run(THNN.ClassNLLCriterion_updateOutput, input, target, self.output_tensor)
        self.output = self.output_tensor[1]
        return self.output

    def updateGradInput(self, input: Any, target: Any = None) -> Any:
        self._run(THNN.ClassNLLCriterion_updateGradInput, input, target, self.gradInput)
        return self.gradInput


class CrossEntropyCriterion(Criterion):
    """LogSoftMax and then ClassNLLCriterion. Dimensions of size 1 in the input and the target do not count."""

    oldSizeAverage: Any = None

    def __init__(self, weights: Any = None, sizeAverage: bool | None = True) -> None:
        super().__init__()
        self.lsm = LogSoftMax()
        self.nll = ClassNLLCriterion(weights, sizeAverage)
        self.sizeAverage = self.oldSizeAverage = self.nll.sizeAverage

    def _squeezed(self, input: Any, target: Any) -> tuple[Any, Any]:
        # Scripts set either this criterion's `sizeAverage` or that of `nll`: the one that changed holds.
        if self.sizeAverage != self.oldSizeAverage:
            self.nll.sizeAverage = self.oldSizeAverage = self.sizeAverage
        labels = target if is_number(target) else views.squeeze(as_tensor(self, target))
        return views.squeeze(as_tensor(self, input)), labels

    def updateOutput(self, input: Any, target: Any = None) -> Any:
        scores, labels = self._squeezed(input, target)
        self.output = self.nll.updateOutput(self.lsm.updateOutput(scores), labels)
        return self.output

    def updateGradInput(self, input: Any, target: Any = None) -> Any:
        scores, labels = self._squeezed(input, target)
        if not views.same_size(self.lsm.output, scores):
            raise refusal(self, f"call forward before backward: the last input was not a {describe(input)}")
        gradient = self.lsm.updateGradInput(scores, self.nll.updateGradInput(self.lsm.output, labels))
        return views.set_to(self.gradInput, views.view(gradient, input._shape))
