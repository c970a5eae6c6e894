"""Lua's loops."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from torchlegacy._base.spelling import python_name
from torchlegacy._base.table import Table, metamethod, raw_get
from torchlegacy.lua._arguments import wrong_type
from torchlegacy.lua._calls import call, spread, take
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._values import entries, lua_type, tonumber, unbound


def counted(start: Any, limit: Any, step: Any = 1) -> Iterable[Any]:
    """The values of `for i = start, limit, step`, with the limit included."""
    if type(start) is not int or type(limit) is not int or type(step) is not int:
        start, limit, step = map(_bound, (start, limit, step), ("initial value", "limit", "step"))
    if step and type(start) is int and type(limit) is int and type(step) is int:
        return range(start, limit + (1 if step > 0 else -1), step)
    return _stepped(start, limit, step)


def _bound(value: Any, role: str) -> Any:
    number = tonumber(value)
    if number is None:
        raise LuaError(f"'for' {role} must be a number")
    return int(number) if abs(number) < 2**31 and number == int(number) else number


def _stepped(value: Any, limit: Any, step: Any) -> Iterator[Any]:
    while value <= limit if step >= 0 else value >= limit:
        yield value
        value += step


def raw_field(owner: Any, key: Any) -> Any:
    if isinstance(owner, Table):
        return raw_get(owner, key)
    if isinstance(owner, dict):
        return owner.get(key)
    if isinstance(owner, list):
        return owner[key - 1] if 1 <= key <= len(owner) else None
    if lua_type(owner) != "table":
        raise LuaError(f"bad argument #1 (table expected, got {lua_type(owner)})")
    return unbound(owner, vars(owner).get(python_name(key) if isinstance(key, str) else key))


def _handler(table: object, event: str) -> Any:
    return metamethod(table, event) or getattr(type(table), f"{event}__", None) or getattr(type(table), event, None)


def pairs(table: Any) -> Iterator[tuple[Any, Any]]:
    """For a `for` loop: the keys and values. An entry that is removed meanwhile is left out."""
    if handler := _handler(table, "__pairs"):
        yield from iterate(call(handler, table), 2)
        return
    for key, _ in entries(table):
        if (value := raw_field(table, key)) is not None:
            yield key, value


def ipairs(table: Any) -> Iterator[tuple[Any, Any]]:
    """For a `for` loop: the positions and items, up to the first nil."""
    if handler := _handler(table, "__ipairs"):
        yield from iterate(call(handler, table), 2)
        return
    read, position = raw_get if type(table) is Table else raw_field, 1
    while (item := read(table, position)) is not None:
        yield position, item
        position += 1


class _Traversal:
    """The keys of the table that `next` saw last, so that each step need not list them anew."""

    def __init__(self, table: Any = None) -> None:
        self.keys = [] if table is None else [key for key, _ in entries(table)]
        self.positions = Table()
        for position, key in enumerate(self.keys, 1):
            self.positions[key] = position


_traversals: dict[int, _Traversal] = {}
_TRAVERSALS_KEPT = 64


def next_entry(table: Any = None, key: Any = None, *_: Any) -> Any:
    if lua_type(table) != "table":
        raise wrong_type(table, 1, "next", "table")
    traversal = _traversals.pop(id(table), None)
    if key is None or traversal is None or traversal.positions[key] is None:
        traversal = _Traversal(table)
    start = 0 if key is None else traversal.positions[key]
    if start is None:
        raise LuaError("invalid key to 'next'")
    for position in range(start, len(traversal.keys)):
        if (value := raw_field(table, traversal.keys[position])) is not None:
            _traversals[id(table)] = traversal
            if len(_traversals) > _TRAVERSALS_KEPT:
                del _traversals[next(iter(_traversals))]
            return traversal.keys[position], value
    return None


def _next_item(table: Any, position: Any, *_: Any) -> Any:
    item = raw_field(table, position + 1)
    return () if item is None else (position + 1, item)


def pairs_state(table: Any = None, *_: Any) -> Any:
    """Lua's own `pairs`, which returns a function and its state."""
    if handler := _handler(table, "__pairs"):
        return take(3, call(handler, table))
    if lua_type(table) != "table":
        raise wrong_type(table, 1, "pairs", "table")
    return next_entry, table, None


def ipairs_state(table: Any = None, *_: Any) -> Any:
    if handler := _handler(table, "__ipairs"):
        return take(3, call(handler, table))
    raw_field(table, 1)
    return _next_item, table, 0


def iterate(iterator: Any, count: int = 1) -> Iterator[Any]:
    """Lua's generic `for` with so many variables, over a function, or over a function with its state and start."""
    function, state, control = take(3, iterator)
    while (values := spread(call(function, state, control))) and (control := values[0]) is not None:
        yield control if count == 1 else take(count, values)
