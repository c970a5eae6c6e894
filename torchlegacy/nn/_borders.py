"""Layers that add a border to planes and volumes, or crop them where the padding is negative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from torchlegacy import THNN
from torchlegacy.nn._module import Module
from torchlegacy.nn._pooling import given


class _Border(Module, typename=""):
    #: The field for each side, in THNN's order, and its name in the printed form.
    _sides: ClassVar[dict[str, str]]
    _forward: ClassVar[Callable[..., None]]
    _backward: ClassVar[Callable[..., None]]

    def _set_sides(self, *amounts: Any) -> None:
        for side, amount in zip(self._sides, amounts, strict=True):
            self[side] = given(amount, amounts[0])

    def _amounts(self) -> list[Any]:
        return [getattr(self, side) for side in self._sides]

    def updateOutput(self, input: Any) -> Any:
        type(self)._forward(input, self.output, *self._amounts())
        return self.output

    def updateGradInput(self, input: Any, gradOutput: Any) -> Any:
        if self.gradInput is not None:
            type(self)._backward(input, gradOutput, self.gradInput, *self._amounts())
        return self.gradInput

    def __str__(self) -> str:
        return f"{self._typename}({', '.join(f'{name}={int(self[side])}' for side, name in self._sides.items())})"


class _SpatialBorder(_Border, typename=""):
    _sides: ClassVar[dict[str, str]] = {"pad_l": "l", "pad_r": "r", "pad_t": "t", "pad_b": "b"}

    def __init__(self, pad_l: Any, pad_r: Any = None, pad_t: Any = None, pad_b: Any = None) -> None:
        super().__init__()
        self._set_sides(pad_l, pad_r, pad_t, pad_b)


class SpatialZeroPadding(_SpatialBorder):
    """Surrounds each plane with zeros."""

    _forward, _backward = THNN.SpatialZeroPadding_updateOutput, THNN.SpatialZeroPadding_updateGradInput


class SpatialReflectionPadding(_SpatialBorder):
    """Surrounds each plane with its mirror image, in which the edge is not repeated."""

    _forward, _backward = THNN.SpatialReflectionPadding_updateOutput, THNN.SpatialReflectionPadding_updateGradInput


class SpatialReplicationPadding(_SpatialBorder):
    """Surrounds each plane with copies of its edge."""

    _forward, _backward = THNN.SpatialReplicationPadding_updateOutput, THNN.SpatialReplicationPadding_updateGradInput


class VolumetricReplicationPadding(_Border):
    """Surrounds each volume with copies of its faces."""

    _sides: ClassVar[dict[str, str]] = {
        "p" + name: name for name in ("left", "right", "top", "bottom", "front", "back")
    }
    _forward = THNN.VolumetricReplicationPadding_updateOutput
    _backward = THNN.VolumetricReplicationPadding_updateGradInput

    def __init__(
        self,
        pleft: Any,
        pright: Any = None,
        ptop: Any = None,
        pbottom: Any = None,
        pfront: Any = None,
        pback: Any = None,
    ) -> None:
        super().__init__()
        self._set_sides(pleft, pright, ptop, pbottom, pfront, pback)
