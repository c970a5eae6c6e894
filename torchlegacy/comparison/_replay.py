"""Runs a recorded model twice: as a whole, and with every layer held to the recording.

Both runs go through the real containers, with a hook on each layer. To hold a layer to the recording, its hook writes
the recorded values into the very tensors that come and go. So in-place layers and modules that are used twice behave
as they did in Torch7, no error outlives the layer that made it, and a container answers only for its own work.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from torchlegacy import torch
from torchlegacy._base.errors import TorchError
from torchlegacy._base.table import Table, as_table, is_table, pairs
from torchlegacy.comparison._elements import Tolerance
from torchlegacy.comparison._recording import RESULTS, Call, Recording, leaves
from torchlegacy.comparison._results import Entry, Outcome, Replay, Step
from torchlegacy.comparison._values import matcher
from torchlegacy.comparison._walk import Walk
from torchlegacy.nn._cloning import deep_clone

_PASSES = {"updateOutput": "forward", "accGradParameters": "parameters"}


@dataclass
class _Findings:
    """What one run found out about one call."""

    entries: list[Entry] = field(default_factory=list)
    error: float | None = None
    failure: str = ""

    @property
    def status(self) -> Outcome:
        return "failed" if self.failure else "match" if all(e.status == "match" for e in self.entries) else "differs"


def replay(recording: Recording, tolerance: Tolerance, ignore: str | Iterable[str]) -> Replay:
    is_ignored = matcher(ignore)
    skipped = {call.layer: "it drew random numbers on a GPU" for call in recording.calls if call.gpu_random}
    for layer, names in enumerate(zip(recording.paths, recording.classes, strict=True)):
        if any(map(is_ignored, names)):
            skipped[layer] = "ignored"
    random = torch.getRNGState()
    try:
        alone, whole = (_Run(recording, tolerance, is_ignored, skipped, held).findings() for held in (True, False))
    finally:
        torch.setRNGState(random)

    uses = Counter[tuple[int, str]]()
    steps = []
    for position, call in enumerate(recording.calls):
        direction = _PASSES.get(call.method, "backward")
        uses[call.layer, direction] += 1
        own, carried = alone[position], whole.get(position)
        name = recording.paths[call.layer], recording.classes[call.layer], direction, uses[call.layer, direction]
        drift = (carried.status, carried.error) if carried and call.layer not in skipped else ("skipped", None)
        status = "skipped" if call.layer in skipped else own.status
        steps.append(Step(*name, status, own.error, *drift, skipped.get(call.layer, own.failure), tuple(own.entries)))
    return Replay(tuple(entry for step in steps for entry in step.entries), tuple(steps))


class _Run:
    def __init__(
        self,
        recording: Recording,
        tolerance: Tolerance,
        is_ignored: Callable[[str], bool],
        skipped: dict[int, str],
        held: bool,
    ) -> None:
        self._calls, self._paths = recording.calls, recording.paths
        self._modules = list(deep_clone(Table(*recording.modules), {}))
        self._tolerance, self._is_ignored, self._skipped, self._held = tolerance, is_ignored, skipped, held
        self._found: dict[int, _Findings] = {}
        self._active: list[int] = []
        self._broken: set[int] = set()
        self._waiting: dict[tuple[int, str], deque[int]] = defaultdict(deque)
        self._methods: dict[tuple[int, str], Any] = {}
        for position, call in enumerate(self._calls):
            self._waiting[call.layer, call.method].append(position)
            if call.method != "updateOutput":
                self._set_fields(call, {})
        for layer, module in enumerate(self._modules):
            for method in RESULTS:
                self._install_hook(layer, module, method)

    def _install_hook(self, layer: int, module: Any, method: str) -> None:
        original = self._methods[layer, method] = getattr(module, method, None)
        if not isinstance(original, MethodType):
            setattr(module, method, partial(self._hook, layer, method))
            return

        def hook(owner: Any, *arguments: Any) -> Any:
            # The clones that a MapTable makes as it runs inherit the hook.
            return self._hook(layer, method, *arguments) if owner is module else original.__func__(owner, *arguments)

        setattr(module, method, hook)

    def findings(self) -> dict[int, _Findings]:
        self._make_missed_calls(0, len(self._calls))
        return self._found

    def _make_missed_calls(self, start: int, end: int) -> None:
        """Makes those of these calls that no container has made, such as the ones inside a container that failed."""
        missed = []
        while end > start:
            if end - 1 not in self._found:
                missed.append(end - 1)
            end = self._calls[end - 1].first
        for position in reversed(missed):
            if position not in self._found:
                call = self._calls[position]
                self._waiting[call.layer, call.method].remove(position)
                given = [call.input] if call.method == "updateOutput" else [call.input, call.gradOutput]
                self._make(position, [*map(_copied, given), *([] if call.scale is None else [call.scale])])

    def _hook(self, layer: int, method: str, *arguments: Any) -> Any:
        waiting = self._waiting[layer, method]
        caller = self._calls[self._active[-1]]
        if waiting and caller.layer != layer and caller.first <= waiting[0] < self._active[-1]:
            return self._make(waiting.popleft(), list(arguments), self._found[self._active[-1]])
        if layer in self._broken:
            return self._modules[layer][RESULTS[method]]
        return self._invoke(layer, method, arguments)

    def _invoke(self, layer: int, method: str, arguments: Iterable[Any]) -> Any:
        if self._methods[layer, method] is None:
            delattr(self._modules[layer], method)
            try:  # An object of an unknown class says best what is missing.
                getattr(self._modules[layer], method)
            finally:
                setattr(self._modules[layer], method, partial(self._hook, layer, method))
        return self._methods[layer, method](*arguments)

    def _make(self, position: int, arguments: list[Any], caller: _Findings | None = None) -> Any:
        call = self._calls[position]
        found = self._found[position] = _Findings()
        if self._held:
            self._hold_arguments(call, arguments, caller)
        result, ran = None, False
        self._active.append(position)
        try:
            if call.layer in self._broken and call.method != "updateOutput":
                found.failure = "an earlier call of this layer failed"
            elif call.layer not in self._skipped:
                if call.random is not None:
                    torch.setRNGState(call.random)
                result = self._invoke(call.layer, call.method, arguments)
                self._check_results(call, result, found)
                ran = True
        except Exception as error:  # A layer of the user's may raise anything.
            found.failure = str(error) if isinstance(error, TorchError) else f"{type(error).__name__}: {error}"
        if self._held or not ran:
            self._make_missed_calls(call.first, position)
            self._set_fields(call, call.after)
        self._active.pop()
        if not ran:
            self._broken.add(call.layer)
        if (self._held or not ran) and call.result is not None:
            recorded = _overwritten(result if ran else None, call.result)
            if recorded is not result:
                result = self._modules[call.layer][RESULTS[call.method]] = recorded
        return result

    def _hold_arguments(self, call: Call, arguments: list[Any], caller: _Findings | None) -> None:
        recorded = [("input", call.input), ("gradOutput", call.gradOutput)][: 1 if call.method == "updateOutput" else 2]
        if caller and len(arguments) >= len(recorded):
            name, value = recorded[-1]
            handed = _Findings()
            self._check(call, {name: value}, {name: arguments[len(recorded) - 1]}, handed)
            if handed.status != "match":  # What a layer is handed is the work of its container.
                caller.entries += handed.entries
                caller.error = max(caller.error or 0, handed.error or 0)
        for index, (_, value) in enumerate(recorded[: len(arguments)]):
            arguments[index] = _overwritten(arguments[index], value)
        self._set_fields(call, call.before)

    def _set_fields(self, call: Call, values: dict[str, Any]) -> None:
        """Those of the call's fields that have no value become zero."""
        for name, like in call.after.items():
            tensor = self._modules[call.layer][name]
            if torch.isTensor(tensor) and name not in values:
                tensor.zero()
            elif torch.isTensor(tensor) and tensor.nElement() == like.nElement() == values[name].nElement():
                tensor.copy(values[name])

    def _check_results(self, call: Call, result: Any, found: _Findings) -> None:
        # Torch7 leaves gradInput empty where it computes none.
        if call.result is not None and (call.method == "updateOutput" or _largest(call.result) is not None):
            self._check(call, {RESULTS[call.method]: call.result}, {RESULTS[call.method]: result}, found)
        # Loading an old batch normalisation turns its running_std into running_var.
        state = {name: value for name, value in call.after.items() if name != "running_std"}
        self._check(call, state, {name: self._modules[call.layer][name] for name in state}, found)

    def _check(self, call: Call, recorded: dict[str, Any], computed: dict[str, Any], found: _Findings) -> None:
        """Errors count against the largest recorded value: a sum that cancels keeps the rounding of its terms."""
        if not recorded:
            return
        size = _largest(recorded) or 0.0
        # Gradients are linear in gradOutput, and may all lie below the usual atol.
        shrinkage = 1.0 if call.method == "updateOutput" else min(1.0, _largest(call.gradOutput) or 1.0)
        old, new = (dict(leaves(self._paths[call.layer], values)) for values in (recorded, computed))
        for path in old | new:
            if self._is_ignored(path):
                continue
            tolerance = self._tolerance
            if torch.isTensor(old.get(path)) and (dtype := np.asarray(old[path]).dtype).kind == "f":
                rtol, atol = tolerance.limits(dtype)
                tolerance = Tolerance(0, rtol * size + (atol * shrinkage if tolerance.atol is None else atol))
            for entry in Walk(tolerance, ()).run(old.get(path), new.get(path)):
                found.entries.append(replace(entry, path=path))
                if entry.max_abs is not None:
                    found.error = max(found.error or 0, entry.max_abs / (size or 1))


def _largest(value: Any) -> float | None:
    """The largest finite magnitude in the tensors, or None if they hold no element."""
    arrays = [np.asarray(leaf) for _, leaf in leaves("", value) if torch.isTensor(leaf) and leaf.nElement()]
    return max((float(np.abs(array).max(initial=0, where=np.isfinite(array))) for array in arrays), default=None)


def _copied(recorded: Any) -> Any:
    return _overwritten(None, recorded)


def _overwritten(value: Any, recorded: Any) -> Any:
    """The value with the recorded numbers written into it; or, where it has another form, a copy of the recorded."""
    if torch.isTensor(recorded):
        if type(value) is not type(recorded) or not value.isSameSizeAs(recorded):
            return recorded.clone()
        return value.copy(recorded) if recorded.nElement() else value
    if not is_table(recorded):
        return recorded
    given = as_table(value) if is_table(value) else Table()
    table = Table()
    for key, item in pairs(recorded):
        table[key] = _overwritten(given[key], item)
    unchanged = len(pairs(given)) == len(pairs(table)) and all(given[key] is item for key, item in pairs(table))
    return value if unchanged and is_table(value) else table
