"""Criteria that add up a loss for each element of the input and the target."""

from __future__ import annotations

from typing import Any, ClassVar

from torchlegacy import THNN
from torchlegacy._kernels import views
from torchlegacy._kernels.tensor import TensorBase
from torchlegacy.nn._checks import as_tensor, describe, refusal
from torchlegacy.nn._criterion import Criterion
from torchlegacy.TH._pointwise import contiguous


class NativeCriterion(Criterion, typename=""):
    """A criterion that is a pair of THNN functions of (input, target, result, *options)."""

    _scratch: ClassVar[tuple[str, ...]] = ("output_tensor",)
    #: The name that the THNN functions start with.
    _kernel: ClassVar[str]
    output_tensor: Any = None

    def __init__(self, sizeAverage: bool | None = True) -> None:
        super().__init__()
        self.sizeAverage = True if sizeAverage is None else sizeAverage

    def _target(self, input: Any, target: Any) -> Any:
        """The target as the kernel takes it."""
        return target

    def _options(self, target: Any) -> tuple[Any, ...]:
        return (self.sizeAverage,)

    def _loss_buffer(self, input: Any) -> Any:
        if type(self.output_tensor) is not type(input) or not self.output_tensor._count:
            self.output_tensor = views.empty(as_tensor(self, input)._kind, (1,))
        return self.output_tensor

    def updateOutput(self, input: Any, target: Any = None) -> Any:
        loss, target = self._loss_buffer(as_tensor(self, input)), self._target(input, target)
        getattr(THNN, self._kernel + "_updateOutput")(input, target, loss, *self._options(target))
        self.output = loss[1]
        return self.output

    def updateGradInput(self, input: Any, target: Any = None) -> Any:
        target = self._target(as_tensor(self, input), target)
        getattr(THNN, self._kernel + "_updateGradInput")(input, target, self.gradInput, *self._options(target))
        return self.gradInput


class WeighsClasses(Criterion, typename=""):
    """A criterion that may hold a vector of `weights`, one for each class."""

    def _keep_weights(self, weights: Any) -> None:
        self.weights = None if weights is None or weights is False else as_tensor(self, weights, 1)

    def _weight_of_each(self, target: Any) -> Any:
        """The weights, repeated for each sample if the target is a batch."""
        if self.weights is None or as_tensor(self, target)._ndim == 1:
            return self.weights
        if target._ndim != 2 or target._shape[1] != as_tensor(self, self.weights)._count:
            raise refusal(self, f"expected a target with {self.weights._count} columns, got {describe(target)}")
        return for_each_sample(self.weights, target._shape[0])


def for_each_sample(x: TensorBase, samples: int) -> Any:
    """A matrix with all of x in each row."""
    return views.restride(contiguous(x), (samples, x._count), (0, 1))


class MSECriterion(NativeCriterion):
    """The squared differences."""

    _kernel = "MSECriterion"


class BCECriterion(NativeCriterion, WeighsClasses):
    """The binary cross entropy of an input of probabilities."""

    _kernel = "BCECriterion"

    def __init__(self, weights: Any = None, sizeAverage: bool | None = True) -> None:
        super().__init__(sizeAverage)
        self._keep_weights(weights)

    def __len__(self) -> int:
        return 0 if self.weights is None else len(self.weights)

    def _options(self, target: Any) -> tuple[Any, ...]:
        return self.sizeAverage, self._weight_of_each(target)
