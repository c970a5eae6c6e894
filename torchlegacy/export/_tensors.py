"""Finding things in what a file holds: a value by its key, the models, and the tensors that are worth keeping."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import numpy as np

from torchlegacy._base.objects import TorchObject, entries
from torchlegacy._base.registry import type_of
from torchlegacy._base.spelling import encode, to_string
from torchlegacy._base.table import as_table, is_table
from torchlegacy._kernels.tensor import TensorBase
from torchlegacy.export._errors import ExportError
from torchlegacy.nn import Module

_KEYS_SHOWN = 8
# What a pass leaves behind, and a gModule's wiring, through which its modules would be reached again.
_TRANSIENT = re.compile(r"output|grad[A-Z].*|_.*|finput|fgradInput|[fb]g|(in|out)node|(for|back)wardnodes")


def is_module(value: Any) -> bool:
    """Also true of an object of an unknown class that has a module's fields."""
    return isinstance(value, Module) or (
        isinstance(value, TorchObject) and any(name in vars(value) for name in ("output", "modules", "weight"))
    )


def _step(key: Any) -> str:
    """The key as part of a dotted name. No two keys have the same spelling, and none holds a dot or a slash."""
    text = quote(encode(to_string(key) if isinstance(key, str | int | float) else type_of(key)), safe="").replace(
        ".", "%2E"
    )
    return f"%{ord(text[0]):02X}{text[1:]}" if isinstance(key, str) and text[:1].isdigit() else text


def dotted(name: str, key: Any) -> str:
    return f"{name}.{_step(key)}" if name else _step(key)


def _walk(root: Any, children: Callable[[Any], list[tuple[Any, Any]]]) -> Iterator[tuple[str, Any]]:
    """Every value with its dotted name, depth first. A table or an object is entered only once."""
    pending, seen = [("", root)], set()
    while pending:
        name, value = pending.pop()
        if isinstance(value, TensorBase) or id(value) not in seen:
            seen.add(id(value))
            yield name, value
            named = [(key, item) for key, item in children(value) if isinstance(key, str | int | float)]
            pending += [(dotted(name, key), item) for key, item in reversed(named)]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_KEYS_SHOWN] + ["..."] * (len(names) > _KEYS_SHOWN))


def follow(root: Any, key: str) -> Any:
    """The value at a key such as `model`, `nets.2` or `model.modules[3]`."""
    if is_table(root) and (value := as_table(root)[key]) is not None:
        return value
    for step in re.findall(r"[^.\[\]]+", key):
        spelled = {spelling: item for name, item in entries(root) for spelling in (_step(name), to_string(name))}
        if step not in spelled:
            known = _listed([_step(name) for name, _ in entries(root)])
            raise ExportError(
                f"nothing is at the key {key!r}: no {step!r} in a {type_of(root)}" + f" with {known}" * bool(known)
            )
        root = spelled[step]
    return root


def only_model(root: Any) -> Any:
    """The value if it is a model, or else the one model in it."""

    def outside_models(value: Any) -> list[tuple[Any, Any]]:
        return [] if is_module(value) else entries(value)

    found = {name: value for name, value in _walk(root, outside_models) if is_module(value)}
    if not found:
        raise ExportError(f"found no model in a {type_of(root)}")
    if len(found) > 1:
        raise ExportError(f"found {len(found)} models; pick one with --key (key in Python): {_listed(list(found))}")
    return found.popitem()[1]


def _lasting_entries(value: Any) -> list[tuple[Any, Any]]:
    if not is_module(value):
        return entries(value)
    dropped = {*type(value)._scratch, *getattr(type(value), "_untyped", ())}
    kept = [(key, item) for key, item in entries(value) if key not in dropped and not _TRANSIENT.fullmatch(str(key))]
    return sorted(kept, key=lambda entry: entry[0] != "modules")


def named_arrays(root: Any) -> dict[str, np.ndarray[Any, Any]]:
    """The tensors by names such as `modules.1.weight`, without modules' outputs, gradients and work space."""
    found = _walk(root, _lasting_entries)
    arrays = {name or "tensor": np.asarray(x) for name, x in found if isinstance(x, TensorBase) and x._count}
    if not arrays:
        raise ExportError(f"found no tensors to keep in a {type_of(root)}")
    return arrays
