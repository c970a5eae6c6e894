"""Converts between Lua's values and JSON by the rules of Lua CJSON."""

from __future__ import annotations

import json
import math
from typing import Any

from torchlegacy._base.spelling import format_float
from torchlegacy._base.table import Table, as_table
from torchlegacy.lua._arguments import bad_argument, check_integer, check_string, is_number
from torchlegacy.lua._calls import results
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._values import entries, lua_type


class _Null:
    _lua_type = "userdata"

    def __repr__(self) -> str:
        return "userdata: NULL"


null = _Null()

_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "encode_sparse_array": (False, 2, 10),
    "encode_max_depth": (1000,),
    "decode_max_depth": (1000,),
    "encode_number_precision": (14,),
    "encode_keep_buffer": (True,),
    "encode_invalid_numbers": (False,),
    "decode_invalid_numbers": (True,),
}
_SWITCHES = {"on": True, "off": False, "null": "null", True: True, False: False}


def new(*_: Any) -> Table:
    """A copy of the package with settings of its own."""
    codec = _Codec()
    package = Table(encode=codec.encode, decode=codec.decode, new=new, null=null, _NAME="cjson", _VERSION="2.1.0")
    for name in _DEFAULTS:
        package[name] = lambda *values, name=name: codec.configure(name, values)
    return package


class _Codec:
    def __init__(self) -> None:
        self._settings = {name: list(values) for name, values in _DEFAULTS.items()}

    def configure(self, name: str, values: tuple[Any, ...]) -> Any:
        setting = self._settings[name]
        for index, (value, default) in enumerate(zip(values, _DEFAULTS[name], strict=False)):
            if value is None:
                continue
            if isinstance(default, bool) and value in _SWITCHES:
                setting[index] = _SWITCHES[value]
            elif not isinstance(default, bool) and check_integer(value, index + 1, name) >= 0:
                setting[index] = check_integer(value, index + 1, name)
            else:
                raise bad_argument(index + 1, name, f"invalid option '{value}'")
        return results(setting)

    def encode(self, value: Any = None, *_: Any) -> str:
        try:
            return self._write(value, 1)
        except RecursionError:
            raise LuaError("Cannot serialise, excessive nesting") from None

    def _write(self, value: Any, depth: int) -> str:
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False).replace("/", r"\/").replace("\x7f", r"\u007f")
        if is_number(value):
            return self._number(value)
        if value is None or value is null or isinstance(value, bool):
            return json.dumps(None if value is null else value)
        if lua_type(value) != "table":
            raise LuaError(f"Cannot serialise {lua_type(value)}: type not supported")
        if depth > self._settings["encode_max_depth"][0]:
            raise LuaError(f"Cannot serialise, excessive nesting ({depth})")
        pairs = entries(value)
        if length := self._array_length([key for key, _ in pairs]):
            items = dict(pairs)
            return f"[{','.join([self._write(items.get(index), depth + 1) for index in range(1, length + 1)])}]"
        return "{" + ",".join([f"{self._key(key)}:{self._write(item, depth + 1)}" for key, item in pairs]) + "}"

    def _key(self, key: Any) -> str:
        if not (isinstance(key, str) or is_number(key)):
            raise LuaError(f"Cannot serialise {lua_type(key)}: table key must be a number or string")
        return self._write(key if isinstance(key, str) else self._number(key), 0)

    def _number(self, number: float) -> str:
        if not math.isfinite(number):
            (allowed,) = self._settings["encode_invalid_numbers"]
            if not allowed:
                raise LuaError("Cannot serialise number: must not be NaN or Inf")
            if allowed == "null":
                return "null"
        return format_float(number, self._settings["encode_number_precision"][0], "g")

    def _array_length(self, keys: list[Any]) -> int:
        """0 for a table that is written as an object."""
        if not all(type(key) is int and key > 0 for key in keys):
            return 0
        length: int = max(keys, default=0)
        convert, ratio, safe = self._settings["encode_sparse_array"]
        if not (ratio and length > len(keys) * ratio and length > safe):
            return length
        if not convert:
            raise LuaError("Cannot serialise table: excessively sparse array")
        return 0

    def decode(self, text: Any = None, *_: Any) -> Any:
        text = check_string(text, 1, "decode")
        try:
            return self._convert(json.loads(text, strict=False, parse_int=_integer, parse_constant=self._constant), 1)
        except json.JSONDecodeError as error:
            raise LuaError(f"{error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
        except RecursionError:
            raise LuaError("Found too many nested data structures") from None

    def _constant(self, name: str) -> float:
        if not self._settings["decode_invalid_numbers"][0]:
            raise LuaError(f"Expected value but found invalid number {name}")
        return float(name)

    def _convert(self, value: Any, depth: int) -> Any:
        if not isinstance(value, list | dict):
            return null if value is None else value
        if depth > self._settings["decode_max_depth"][0]:
            raise LuaError(f"Found too many nested data structures ({depth})")
        if isinstance(value, list):
            return Table(*[self._convert(item, depth + 1) for item in value])
        return as_table({key: self._convert(item, depth + 1) for key, item in value.items()})


def _integer(digits: str) -> float:
    return int(digits) if len(digits) < 16 and digits != "-0" else float(digits)
