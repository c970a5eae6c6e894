"""Deep copies of networks. It keeps its own stack, since a graph of modules can be deeper than Python's."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from torchlegacy._base.objects import TorchObject, fields
from torchlegacy._base.table import Table, pairs

T = TypeVar("T")


def deep_clone(original: T, replaced: dict[int, Any], copy_leaf: Callable[..., Any] = copy.deepcopy) -> T:
    """`replaced` maps the id of a value to what the copy gets in its place, as `copy.deepcopy`'s memo does.

    `copy_leaf` takes that map and each value that is no table or object.
    """
    unfilled: list[Table | TorchObject] = []

    def counterpart(value: Any) -> Any:
        if not isinstance(value, Table | TorchObject):
            return copy_leaf(value, replaced)
        if id(value) not in replaced:
            replaced[id(value)] = type(value).__new__(type(value))
            unfilled.append(value)
        return replaced[id(value)]

    clone: T = counterpart(original)
    while unfilled:
        source = unfilled.pop()
        for key, value in pairs(source) if isinstance(source, Table) else fields(source).items():
            replaced[id(source)][counterpart(key)] = counterpart(value)
    return clone
