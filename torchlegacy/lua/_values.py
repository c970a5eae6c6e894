"""What Lua makes of a value: its type, its text, its metatable and its entries."""

from __future__ import annotations

import re
from types import FunctionType, MethodType, ModuleType
from typing import Any

from torchlegacy._base.objects import TorchObject, fields
from torchlegacy._base.registry import find_class
from torchlegacy._base.semantics import first
from torchlegacy._base.spelling import encode, lua_name, parse_number, to_string
from torchlegacy._base.table import Table, is_table, metamethod, metatable_of, pairs
from torchlegacy.lua._errors import LuaError

_TYPES = {type(None): "nil", bool: "boolean", int: "number", float: "number", str: "string", Table: "table"}
_TYPES[FunctionType] = "function"
STRING_METATABLE = Table()


def lua_type(value: object) -> str:
    """Lua's `type`. A class of the library names another, such as "thread", in `_lua_type`."""
    if name := _TYPES.get(type(value)) or getattr(type(value), "_lua_type", None):
        return name
    if isinstance(value, TorchObject | type | ModuleType) or is_table(value):
        return "table"
    return "function" if callable(value) else "userdata"


def tostring(value: object = None, *_: object) -> str:
    if type(value) is str:
        return value
    if value is None or isinstance(value, int | float):
        return to_string(value)
    if handler := metamethod(value, "__tostring"):
        return first(handler(value))  # type: ignore[no-any-return]
    if isinstance(value, TorchObject) or not (callable(value) or lua_type(value) in ("table", "thread")):
        return str(value)
    return f"{lua_type(value)}: 0x{id(value):08x}"


def tonumber(value: object = None, base: Any = None, *_: object) -> Any:
    if base is not None and base != 10:
        digits = tostring(value).strip()
        try:
            return int(digits, int(base)) if re.fullmatch(r"-?[0-9a-zA-Z]+", digits) else None
        except ValueError:
            return None
    if isinstance(value, str):
        number = parse_number(value)
        return int(number) if number and number.is_integer() and abs(number) < 2**31 else number
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def less_than(a: Any, b: Any) -> bool:
    if type(a) is str and type(b) is str:
        return a < b if a.isascii() or b.isascii() else encode(a) < encode(b)
    if type(a) is not bool and type(b) is not bool:
        try:
            return a < b  # type: ignore[no-any-return]
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # it came from a metamethod
                raise
    kinds = lua_type(a), lua_type(b)
    raise LuaError("attempt to compare " + (f"two {kinds[0]} values" if kinds[0] == kinds[1] else " with ".join(kinds)))


def get_metatable(value: object) -> Any:
    """The class stands for the metatable of an object, and its parent for that of a class."""
    if isinstance(value, Table):
        return metatable_of(value)
    if isinstance(value, str):
        return STRING_METATABLE
    if isinstance(value, type):
        return next((cls for cls in value.__mro__[1:] if "_typename" in vars(cls)), None)
    return type(value) if hasattr(type(value), "_typename") else None


def unbound(owner: object, value: Any) -> Any:
    """A field as Lua sees it: a method is a function that takes its object first."""
    if type(value) is not MethodType or value.__self__ is not owner:
        return value
    # Any other object, such as `nn.Jacobian`, stands for a table of plain functions.
    return value.__func__ if hasattr(owner, "_lua_type") or find_class(getattr(owner, "_typename", "")) else value


def entries(value: Any) -> list[tuple[Any, Any]]:
    """What `pairs` lists: of a table, an object, a class or a package."""
    if is_table(value):
        return pairs(value)
    if isinstance(value, TorchObject):
        return list(fields(value).items())
    if not isinstance(value, ModuleType | type):
        raise LuaError(f"bad argument #1 to 'pairs' (table expected, got {lua_type(value)})")
    names = vars(value).get("__all__") or [name for name in vars(value) if not name.startswith("_")]
    return [(lua_name(name), item) for name in names if (item := getattr(value, name, None)) is not None]
