"""Torch7's classes and packages as translated code sees them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from torchlegacy import torch
from torchlegacy._base import metamethods, registry
from torchlegacy._base.arity import LUA_MARK
from torchlegacy._base.metamethods import TorchClass
from torchlegacy._base.objects import TorchObject
from torchlegacy._base.spelling import python_name
from torchlegacy._base.table import Table
from torchlegacy._kernels.classes import Storage, Tensor
from torchlegacy.lua._access import assign, field
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._globals import G

C = TypeVar("C", bound=type)


def _nil_for_lua(owner: Any, name: str) -> Any:
    """An absent field is nil to translated code, and an AttributeError to all other Python."""
    reader = sys._getframe(1)
    while reader.f_globals is vars(metamethods) and reader.f_back:  # a class's own `__index__` has declined
        reader = reader.f_back
    if LUA_MARK in reader.f_globals and not name.startswith("__"):
        return None
    cls: Any = type(owner)
    return cls.__getattribute__(owner, name)


class Package(ModuleType):
    """A module that can be used as a table."""

    __getattr__ = _nil_for_lua

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, python_name(key), None) if isinstance(key, str) else None

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, python_name(key), value)

    __iter__ = None


def as_package(value: Any) -> Any:
    if type(value) is ModuleType and value.__name__.startswith("torchlegacy."):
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
    return publish_in(_home(vars(cls)["_typename"]))(cls)


def publish_in(home: Any) -> Callable[[C], C]:
    """Makes the class a field of a table of the caller's choice."""

    def store(cls: C) -> C:
        assign(home, vars(cls)["_typename"].rpartition(".")[2], cls)
        return cls

    return store


def torch_class(name: Any = None, parent: Any = None, module: Any = None, *_: Any) -> Any:
    if isinstance(name, str) and module is None and not isinstance(parent, Table):
        module = _home(name)
    return torch.class_(name, parent, module)
