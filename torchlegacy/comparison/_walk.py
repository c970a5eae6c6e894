"""Walks two structures side by side, at any depth and through cycles."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

import numpy as np

from torchlegacy import torch
from torchlegacy._base import progress
from torchlegacy._base.errors import TorchTypeError
from torchlegacy._base.registry import typename
from torchlegacy._kernels.classes import Tensor
from torchlegacy.comparison._elements import Errors, Tolerance, between_arrays, between_numbers
from torchlegacy.comparison._results import Entry, Status
from torchlegacy.comparison._values import (
    category,
    describe,
    entries_of,
    extended,
    matcher,
    normalised,
    scratch_of,
)

Pair = tuple[str, Any, Any]
Entries = list[tuple[Any, Any]]

_DIGITS = re.compile(r"([0-9]{1,18})")
_PLAIN_KEYS = ("number", "string", "boolean")


class Walk:
    def __init__(self, tolerance: Tolerance, ignore: str | Iterable[str]) -> None:
        self._is_ignored = matcher(ignore)
        self._tolerance = tolerance
        # Breadth first, so that what is shared is reported under its shortest path.
        self._pending: deque[Pair] = deque()
        # The pairs of tables that have a path already, by their ids. Holding them keeps the ids theirs.
        self._paired: dict[tuple[int, int], Pair] = {}
        self._partners: dict[int, int] = {}
        self._keyed_by_objects: deque[tuple[str, Entries, Entries]] = deque()

    def run(self, legacy: Any, new: Any) -> tuple[Entry, ...]:
        entries = []
        self._schedule([("", legacy, new)])
        with progress.task("Comparing") as report:
            while self._pending or self._keyed_by_objects:
                if not self._pending:
                    self._schedule(self._pair_object_keys(*self._keyed_by_objects.popleft()))
                elif entry := self._compare(*self._pending.popleft()):
                    entries.append(entry)
                if report:
                    report(len(entries))
        return tuple(sorted(entries, key=_reading_order))

    def _schedule(self, pairs: Iterable[Pair]) -> None:
        """Tables that are reached again are not compared again."""
        for path, legacy, new in pairs:
            if path and self._is_ignored(path):
                continue
            if category(legacy) == category(new) == "table":
                if (id(legacy), id(new)) in self._paired:
                    continue
                self._paired[id(legacy), id(new)] = path, legacy, new
                self._partners.setdefault(id(legacy), id(new))
            self._pending.append((path, normalised(legacy), normalised(new)))

    def _compare(self, path: str, legacy: Any, new: Any) -> Entry | None:
        status: Status
        errors, kind = Errors(), category(legacy)
        if (legacy is None) != (new is None):
            status = "missing" if new is None else "extra"
        elif kind != category(new):
            status = "type"
        elif kind == "table":
            same_class = typename(legacy) == typename(new)
            self._schedule(self._pair_entries(path, legacy, new, same_class))
            if same_class:
                return None
            status = "type"
        elif kind == "array":
            status, errors = self._compare_arrays(legacy, new)
        elif kind == "number":
            errors = between_numbers(legacy, new, self._tolerance)
            status = "differs" if errors.differing else "match"
        else:
            status = _compare_others(path, legacy, new)
        return Entry(path, status, describe(legacy), describe(new), *errors)

    def _compare_arrays(self, legacy: Any, new: Any) -> tuple[Status, Errors]:
        old, fresh = np.asarray(legacy), np.asarray(new)
        if old.shape != fresh.shape:
            return "size", Errors()
        errors = between_arrays(old, fresh, self._tolerance)
        # The device is no difference, since a file's Cuda tensors load on either.
        two_classes = typename(legacy) and typename(new) and isinstance(legacy, Tensor) != isinstance(new, Tensor)
        if two_classes or _element_type(old) != _element_type(fresh):
            return "type", errors
        return "differs" if errors.differing else "match", errors

    def _pair_entries(self, path: str, legacy: Any, new: Any, same_class: bool) -> Iterator[Pair]:
        """Of objects of two classes, only the fields that both have: the rest would repeat that they are two."""
        scratch = scratch_of(legacy) | scratch_of(new)
        by_key: dict[tuple[str, Any], list[Any]] = {}
        by_object: tuple[Entries, Entries] = [], []
        for side, table in enumerate((legacy, new)):
            for key, value in entries_of(table):
                key = normalised(key)
                if (kind := category(key)) not in _PLAIN_KEYS:
                    by_object[side].append((key, value))
                elif key not in scratch:
                    by_key.setdefault((kind, key), [None, None])[side] = value
        if any(by_object):
            self._keyed_by_objects.append((path, *by_object))
        for (_, key), (old, fresh) in sorted(by_key.items(), key=lambda item: item[0]):
            if same_class or (old is not None and fresh is not None):
                yield extended(path, key), old, fresh

    def _pair_object_keys(self, path: str, legacy: Entries, new: Entries) -> Iterator[Pair]:
        """Keys that are objects come in no order. Those met elsewhere have partners; the rest go by their looks."""
        left = {id(key): (key, value) for key, value in new}
        matched, strangers = [], []
        for entry in legacy:
            if partner := left.pop(self._partners.get(id(entry[0]), id(entry[0])), None):
                matched.append((entry, partner))
            else:
                strangers.append(entry)
        matched += zip_longest(sorted(strangers, key=_looks), sorted(left.values(), key=_looks), fillvalue=(None, None))
        for number, ((old_key, old), (new_key, fresh)) in enumerate(matched, 1):
            if old_key is not None and new_key is not None:
                yield f"{path}<key {number}>", old_key, new_key
            yield f"{path}[<key {number}>]", old, fresh


def _reading_order(entry: Entry) -> list[Any]:
    """Puts `[2]` before `[10]`."""
    parts = _DIGITS.split(entry.path)
    parts[1::2] = map(int, parts[1::2])
    return parts


def _element_type(array: Any) -> tuple[str, int]:
    """Regardless of byte order and of the width of strings. NumPy's booleans stand for bytes."""
    return array.dtype.kind.replace("b", "u"), 0 if array.dtype.kind in "SU" else array.dtype.itemsize


def _compare_others(path: str, legacy: Any, new: Any) -> Status:
    if callable(legacy):  # Lua's bytecode cannot be held against Python's.
        return "match"
    if type(legacy) is not type(new):
        return "type"
    if typename(legacy):
        legacy, new = torch.serialize(legacy), torch.serialize(new)
    same = legacy == new
    if not isinstance(same, bool | np.bool_):
        raise TorchTypeError(f"cannot compare the {type(legacy).__name__} at {path or 'the root'}; pass a NumPy array")
    return "match" if same else "differs"


def _looks(entry: tuple[Any, Any]) -> list[str]:
    """A shallow description of a key and its value, which puts like entries in like order."""
    looks = []
    for value in entry:
        looks.append(str(describe(value)))
        if category(value) == "table":
            looks += sorted(f"{describe(key)}={describe(item)}" for key, item in entries_of(value))
        elif category(value) == "array":
            looks.append(str(np.asarray(value).flat[:16].tolist()))
    return looks
