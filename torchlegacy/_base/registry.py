"""Classes by their Torch7 names, and the default tensor type.

A lower layer reaches a class of a higher one through here, and so does a file that names one.
"""

from __future__ import annotations

import importlib
from numbers import Real
from types import ModuleType
from typing import Any

from torchlegacy._base.table import is_table

# A name from a file can only select one of these modules; it is never imported itself.
_HOMES = {
    "torch": "torchlegacy.torch",
    "nn": "torchlegacy.nn",
    "cutorch": "torchlegacy.cutorch",
    "cunn": "torchlegacy.cunn",
    "cudnn": "torchlegacy.cudnn",
    "image": "torchlegacy.image",
    "optim": "torchlegacy.optim",
    "nngraph": "torchlegacy.nngraph",
    "graph": "torchlegacy.nngraph.graph",
}
#: The classes that one package adds to another's names, with the package that defines each.
GUESTS = {"nn.gModule": "nngraph", "nn.ModuleFromCriterion": "nngraph"}

_classes: dict[str, type[Any]] = {}

default_tensor_type = "torch.DoubleTensor"


def register_class(name: str, cls: type[Any]) -> None:
    cls._typename = name
    _classes[name] = cls


def find_package(name: str) -> ModuleType | None:
    """The package of ours that has this name in Torch7."""
    return importlib.import_module(_HOMES[name]) if name in _HOMES else None


def find_class(name: str) -> type[Any] | None:
    if name not in _classes:
        find_package(GUESTS.get(name) or name.partition(".")[0])
    return _classes.get(name)


def typename(value: object) -> str | None:
    """The Torch7 class of an object, or None for any other value."""
    return getattr(type(value), "_typename", None)


def type_of(value: object) -> str:
    """`torch.type`: the Torch7 class of an object, or else the Lua type that stands for the value."""
    if name := typename(value):
        return name
    if value is None:
        return "nil"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float | Real):
        return "number"
    if isinstance(value, str | bytes):
        return "string"
    if is_table(value) or hasattr(value, "_typename"):
        return "table"
    return "function" if callable(value) else "userdata"
