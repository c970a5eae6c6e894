"""Ordinary ported code, which `mypy --strict` must accept. Each `type: ignore` marks a mistake that it must find."""

from typing import assert_type

import numpy as np

from torchlegacy import TH, Table, torch


def normalise(x: torch.Tensor, dim: int | None = None) -> torch.Tensor:
    centred = x.new().resizeAs(x).copy(x).add(-x.mean())
    return centred.div(centred.std()).cumsum(dim)


def best(scores: torch.Tensor) -> int:
    values, indices = scores.max(2)
    assert_type(values, torch.Tensor)
    return int(indices[1, 1])


def count(value: torch.Tensor | Table) -> int:
    return value.nElement() if torch.isTensor(value) else len(value)


def main() -> None:
    x = torch.Tensor(2, 3).uniform(-1, 1)
    x = normalise(x.float()).typeAs(torch.DoubleTensor())
    x[1, [2, 3]] = 0
    x = (2 * x - 1) / 3 + -x
    y = torch.zeros(x.size()).view(-1, 2).t()
    torch.add(y, x, 0.5, x)
    torch.DoubleTensor.lt(torch.ByteTensor(), y, 0)
    TH.sigmoid(y, x)
    assert_type(x.size(1), int)
    assert_type(x.sum(), float)
    assert_type(x.type(), str)
    assert_type(torch.addmm(1, torch.ones(2, 2), 2, x, y.t()), torch.Tensor)
    assert_type(torch.sort(x, 2, True), tuple[torch.Tensor, torch.LongTensor])
    assert_type(torch.from_numpy(np.asarray(x)), torch.Tensor)
    assert_type(torch.Timer().stop().time(), Table)
    assert best(x * y.t()) <= count(x.split(1)) == torch.LongStorage([1, 2]).size()


def mistakes(x: torch.Tensor) -> None:
    x.add("one")  # type: ignore[call-overload]
    x.narrow(1, 2)  # type: ignore[call-arg]
    x.unsqueeze(1)  # type: ignore[attr-defined]
    torch.mm(x, 2)  # type: ignore[call-overload]
