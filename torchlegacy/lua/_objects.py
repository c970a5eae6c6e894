"""Torch7's classes and packages as translated code sees them."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any, TypeVar

from torchlegacy import torch
from torchlegacy._base import registry
from torchlegacy._base.metamethods import TorchClass
from torchlegacy._base.objects import TorchObject
from torchlegacy._base.spelling import python_name
from torchlegacy._base.table import Table
from torchlegacy._kernels.classes import Storage, Tensor
from torchlegacy.lua._access import assign, field
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._frames import MARK
from torchlegacy.lua._globals import G

C = TypeVar("C", bound=type)


def _nil_for_lua(owner: object, name: str) -> None:
    """An absent field is nil to translated code, and an AttributeError to all other Python, as before."""
    if name.startswith("__") or MARK not in sys._getframe(1).f_globals:
        label = owner.__name__ if isinstance(owner, type | ModuleType) else type(owner).__name__
        raise AttributeError(f"{label!r} has no attribute {name!r}", name=name, obj=owner)


class Package(ModuleType):
    """A module that can be used as a table."""

    def __getattr__(self, name: str) -> Any:
        if MARK in sys._getframe(1).f_globals and not name.startswith("__"):
            return getattr(self, name, None)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, python_name(key), None) if isinstance(key, str) else None

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, python_name(key), value)

    __iter__ = None


def as_package(value: Any) -> Any:
    if type(value) is ModuleType and value.__name__.startswith("torchlegacy."):
        # The module's own hook, which explains or loads a name, has been asked before the class's.
        value.__class__ = Package
    return value


def let_fields_be_nil() -> None:
    if "__getattr__" not in vars(Tensor):
        for cls in (TorchObject, TorchClass, Tensor, Storage):
            type.__setattr__(cls, "__getattr__", _nil_for_lua)
        type.__setattr__(TorchClass, "__getitem__", field)
        type.__setattr__(TorchClass, "__setitem__", assign)


def class_named(name: str) -> Any:
    cls = registry.find_class(name)
    if cls is None:
        raise LuaError(f"invalid parent class name {name}")
    return cls


def _home(typename: str) -> Any:
    home: Any = G
    for name in typename.split(".")[:-1]:
        home = field(home, name) or (home is G and registry.find_package(name))
        if not home:
            raise LuaError(f"while creating metatable {typename}: bad argument #1 ({name} is an invalid module name)")
    return home


def publish(cls: C) -> C:
    """Makes the class "nn.Thing" the field `Thing` of the global `nn`, as `torch.class` does."""
    typename: str = vars(cls)["_typename"]
    assign(_home(typename), typename.rpartition(".")[2], cls)
    return cls


def torch_class(name: Any = None, parent: Any = None, module: Any = None, *_: Any) -> Any:
    if isinstance(name, str) and module is None and not isinstance(parent, Table):
        module = _home(name)
    return torch.class_(name, parent, module)
