"""The part of LuaJIT's `ffi` that works on memory such as `tensor:data()`. All access is checked; C is not called."""

from __future__ import annotations

import ctypes
import os as system
import re
import sys
from typing import Any

from torchlegacy._base.spelling import decode, encode
from torchlegacy._base.table import Table
from torchlegacy.lua._arguments import bad_argument, check_integer, check_number, check_string, wrong_type
from torchlegacy.lua._errors import LuaError
from torchlegacy.torch._pointers import C_TYPES, Pointer, pointer

__all__ = ["abi", "arch", "cast", "copy", "fill", "new", "os", "sizeof", "string"]

os = {"linux": "Linux", "darwin": "OSX"}.get(sys.platform, "POSIX")
arch = {"x86_64": "x64", "aarch64": "arm64"}.get(system.uname().machine, system.uname().machine)

_ELEMENTS = {
    **{name.lower(): C_TYPES[name] for name in ("Char", "Short", "Int", "Long", "Float", "Double")},
    **{f"unsigned {name}": getattr(ctypes, f"c_u{name}") for name in ("short", "int", "long")},
    **{f"{u}int{bits}_t": getattr(ctypes, f"c_{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)},
    "unsigned char": ctypes.c_uint8,
    "void": ctypes.c_uint8,
    "size_t": ctypes.c_size_t,
}
_DECLARATION = re.compile(r"\s*(?:const\s+)?([\w ]+?)\s*(\*|\[(?:\?|\d+)\])?\s*")


def abi(feature: Any = None, *_: Any) -> bool:
    return feature in ("64bit", "fpu", "hardfp", "le" if sys.byteorder == "little" else "be")


def string(source: Any = None, length: Any = None, *_: Any) -> str:
    """So many bytes, or those up to the first zero, which the end of the memory also counts as."""
    memory = _readable(source, 1, "string")
    if length is not None:
        return decode(_first_bytes(memory, length, 2, "string"))
    terminator = re.search(b"\0", memory)
    return decode(memory[: terminator.start()] if terminator else memory)


def copy(target: Any = None, source: Any = None, length: Any = None, *_: Any) -> None:
    """Without a length, copies a string with the zero that ends it."""
    data = _readable(source, 2, "copy")
    length = len(data) if length is None and isinstance(source, str) else length
    _first_bytes(_writable(target, 1, "copy"), length, 3, "copy")[:] = _first_bytes(data, length, 3, "copy")


def fill(target: Any = None, length: Any = None, byte: Any = None, *_: Any) -> None:
    memory = _first_bytes(_writable(target, 1, "fill"), length, 2, "fill")
    memory[:] = bytes([check_integer(byte, 3, "fill", 0) & 255]) * len(memory)


def new(declaration: Any = None, *values: Any) -> Any:
    """An array of numbers, as in `ffi.new("float[?]", 10)` or `ffi.new("int[3]", {1, 2, 3})`."""
    element, shape = _parse(declaration, "new")
    if not shape.startswith("["):
        raise LuaError(f"ffi.new makes arrays of numbers only, not '{declaration}'")
    length = check_integer(values[0] if values else None, 2, "new") if shape == "[?]" else int(shape[1:-1])
    if length < 0:
        raise bad_argument(2, "new", "size of C type is unknown or too large")
    array, values = pointer(bytearray(length * ctypes.sizeof(element)), element), values[shape == "[?]" :]
    if values and isinstance(values[0], str):
        copy(array, values[0], min(len(encode(values[0])), ctypes.sizeof(array)))
        return array
    values = tuple(values[0]) if values and isinstance(values[0], Table) else values
    for index, value in enumerate(values * length if len(values) == 1 else values):
        array[index] = value
    return array


def cast(declaration: Any = None, source: Any = None, *_: Any) -> Any:
    """The same memory as elements of another type. A string's bytes are copied."""
    element, shape = _parse(declaration, "cast")
    if shape != "*" or not isinstance(source, Pointer | str):
        raise LuaError(f"ffi.cast turns only pointers and strings into pointers to numbers, not into '{declaration}'")
    memory = _readable(source, 2, "cast")
    return pointer(bytearray(memory) if memory.readonly else memory, element)


def sizeof(subject: Any = None, length: Any = None, *_: Any) -> int:
    if isinstance(subject, Pointer):
        return len(_writable(subject, 1, "sizeof"))
    element, shape = _parse(subject, "sizeof")
    if shape == "*":
        return ctypes.sizeof(ctypes.c_void_p)
    return ctypes.sizeof(element) * (check_integer(length, 2, "sizeof") if shape == "[?]" else int(shape[1:-1] or 1))


def _parse(declaration: Any, function: str) -> tuple[Any, str]:
    match = _DECLARATION.fullmatch(check_string(declaration, 1, function))
    if match is None or match[1] not in _ELEMENTS:
        raise LuaError(f"ffi.{function} knows numbers, their arrays and pointers to them, but not '{declaration}'")
    return _ELEMENTS[match[1]], match[2] or ""


def _writable(value: Any, position: int, function: str) -> memoryview:
    if not isinstance(value, ctypes.Array):
        raise wrong_type(value, position, function, "pointer")
    return memoryview(value).cast("B") if len(value) else memoryview(bytearray())


def _readable(value: Any, position: int, function: str) -> memoryview:
    return memoryview(encode(value) + b"\0") if isinstance(value, str) else _writable(value, position, function)


def _first_bytes(memory: memoryview, length: Any, position: int, function: str) -> memoryview:
    count = check_number(length, position, function)
    if not 0 <= count <= len(memory):
        raise LuaError(f"ffi.{function}: asked for {count:.14g} bytes where the memory has {len(memory)}")
    return memory[: int(count)]
