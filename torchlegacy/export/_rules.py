"""The table from Torch7's classes to the functions that describe them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from torchlegacy._base.errors import TorchError
from torchlegacy._base.registry import type_of
from torchlegacy.export._builder import Builder
from torchlegacy.export._errors import ExportError
from torchlegacy.nn import Module
from torchlegacy.t7 import UnknownObject

Rule = Callable[[Builder, Any, Any], Any]
_Function = TypeVar("_Function", bound=Rule)

_RULES: dict[str, tuple[Rule, bool]] = {}
_PACKAGES = tuple(f"torchlegacy.{name}" for name in ("nn", "nngraph", "cunn", "cudnn"))
# What Python makes of a field that a damaged or unusual file has left with a value of the wrong kind.
_BAD_FIELD = (TypeError, ValueError, AttributeError, LookupError, ArithmeticError, TorchError)


def rule(names: str, *, tables: bool = False) -> Callable[[_Function], _Function]:
    """Registers `function(builder, module, input)` for classes of nn. Only with `tables` may the input be a table."""

    def register(function: _Function) -> _Function:
        for name in names.split():
            _RULES[name if "." in name else f"nn.{name}"] = function, tables
        return function

    return register


def _is_ours(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).startswith(_PACKAGES)


def class_name(module: Any) -> str:
    """The library's class that the module belongs to. A user's subclass counts as its parent."""
    return next(cls._typename for cls in type(module).__mro__ if issubclass(cls, Module) and _is_ours(cls))


def _obstacle(module: Any) -> str | None:
    if not isinstance(module, Module) or isinstance(module, UnknownObject):
        return "its class is not defined"
    if not (_is_ours(module.updateOutput) and _is_ours(module.forward)):
        return "it has its own updateOutput or forward"
    return None if class_name(module) in _RULES else "there is no rule for its class"


def _place(module: Any, path: str) -> str:
    return f"{type_of(module)} at {path}" if path else type_of(module)


def child_path(path: str, step: str) -> str:
    return f"{path}.{step}" if path else step


def _obstacles(module: Any, path: str) -> Iterator[tuple[Any, str, str]]:
    if reason := _obstacle(module):
        yield module, path, reason
    else:
        for index, child in enumerate(module.modules or (), 1):
            yield from _obstacles(child, child_path(path, f"modules[{index}]"))


def check_supported(model: Any, path: str = "") -> None:
    """Names the first unsupported layer with its path, and the classes of all others."""
    if found := list(_obstacles(model, path)):
        module, path, reason = found[0]
        others = ", ".join(dict.fromkeys(type_of(other) for other, _, _ in found[1:]))
        more = f" (nor {len(found) - 1} more: {others})" if others else ""
        error = ExportError(f"cannot convert {_place(module, path)}: {reason}{more}")
        error.placed = True
        raise error


def lower(g: Builder, module: Any, x: Any, step: str = "") -> Any:
    """Adds the module's operations, and returns its output. `step` leads to it from the module being lowered."""
    outer = g.path, g.training
    g.path = child_path(g.path, step)
    try:
        if _obstacle(module):
            check_supported(module, g.path)
        function, tables = _RULES[class_name(module)]
        g.training = module.train is not False
        return function(g, module, x if tables else g.tensor(x))
    except _BAD_FIELD as cause:
        if isinstance(cause, ExportError) and cause.placed:
            raise
        reason = cause if isinstance(cause, TorchError) else f"its fields make no sense ({cause})"
        error = ExportError(f"cannot convert {_place(module, g.path)}: {reason}")
        error.placed = True
        raise error from cause
    finally:
        g.path, g.training = outer


def lower_child(g: Builder, container: Any, index: int, x: Any) -> Any:
    return lower(g, container.modules[index], x, f"modules[{index}]")
