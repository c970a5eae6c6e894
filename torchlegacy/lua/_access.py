"""Fields, methods and lists of values, where it is not known beforehand what they belong to."""

from __future__ import annotations

from types import MethodType
from typing import Any

from torchlegacy._base.metamethods import set_class_field
from torchlegacy._base.objects import TorchObject
from torchlegacy._base.spelling import python_name
from torchlegacy._base.table import Table, raw_set
from torchlegacy._kernels.classes import Storage, Tensor
from torchlegacy.lua._calls import spread
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._values import STRING_METATABLE, lua_type, unbound
from torchlegacy.lua.library.table import unpack

_HAVE_METHODS = (Tensor, Storage, type)


def field(owner: Any, key: Any) -> Any:
    """`owner[key]` as Lua reads it: nil if it is absent, and a method is not bound."""
    if type(owner) is Table:
        return owner[key]
    if type(owner) is str:
        methods = STRING_METATABLE["__index"]
        return methods[key] if hasattr(type(methods), "__getitem__") else methods(owner, key)
    if type(key) is str and (isinstance(owner, _HAVE_METHODS) or not hasattr(type(owner), "__getitem__")):
        _check_indexable(owner, key)
        return (
            _class_field(owner, key) if key.startswith("__") else unbound(owner, getattr(owner, python_name(key), None))
        )
    if type(key) is str and key.startswith("__") and isinstance(owner, TorchObject) and key not in vars(owner):
        return _class_field(type(owner), key)
    if isinstance(owner, type) or not hasattr(type(owner), "__getitem__"):
        _check_indexable(owner, key)
        return None
    return unbound(owner, owner[key])


def _class_field(owner: Any, key: str) -> Any:
    if key == "__typename":
        return getattr(owner, "_typename", None)
    if key == "__index" and isinstance(owner, type):
        return owner
    return unbound(owner, getattr(owner, "__str__" if key == "__tostring" else key, None))


def _check_indexable(owner: object, key: object) -> None:
    if owner is None or isinstance(owner, int | float):
        raise LuaError(f"attempt to index a {lua_type(owner)} value (with '{key}')")


def assign(owner: Any, key: Any, value: Any) -> None:
    """`owner[key] = value`, evaluated from left to right. nil uncovers what an object's class has."""
    if type(key) is not str or type(owner) is Table:
        owner[key] = value
    elif value is None and isinstance(owner, TorchObject) and hasattr(type(owner), python_name(key)):
        vars(owner).pop(python_name(key), None)
    elif isinstance(owner, type):
        set_class_field(owner, python_name(key), value)
    elif not hasattr(type(owner), "__setitem__"):
        _check_indexable(owner, key)
        setattr(owner, python_name(key), value)
    else:
        owner[key] = value


def invoke(owner: Any, name: str, *arguments: Any) -> Any:
    """`owner:name(arguments)`, on an object, a table or a string."""
    if type(owner) is not Table:
        method = getattr(owner, name, None)
        if type(method) is MethodType and method.__self__ is owner:
            return method(*arguments)
    method = field(owner, name)
    if method is None:
        raise LuaError(f"attempt to call method '{name}' (a nil value)")
    return method(owner, *arguments)


def items(table: Any = None, first: Any = None, last: Any = None, *_: Any) -> tuple[Any, ...]:
    """What `unpack` gives, always as a tuple."""
    return spread(unpack(table, first, last))


def keyed(*entries: Any) -> Table:
    """A table of items and of (key, value) pairs, in any order."""
    table = Table(*(entry for entry in entries if not isinstance(entry, tuple)))
    count = sum(not isinstance(entry, tuple) for entry in entries)
    for entry in entries:
        if isinstance(entry, tuple) and not (type(entry[0]) in (int, float) and entry[0] in range(1, count + 1)):
            raw_set(table, *entry)
    return table


class Cell:
    """A local of one pass of a loop, which closures share and assign."""

    __slots__ = ("value",)

    def __init__(self, value: Any = None) -> None:
        self.value = value
