"""Makes a TorchError of what Python raises when a layer is given, or holds in a field, something it cannot use.

Layers check their data themselves. Their options are another matter: scripts and files may put anything in any field
at any time, and checking each of them on every call would cost more than a small layer does.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar

from torchlegacy._base.arity import refitted
from torchlegacy._base.guards import CAUGHT, counterpart_of, guarded
from torchlegacy._base.objects import fields
from torchlegacy._base.spelling import lua_name
from torchlegacy.nn._checks import describe

C = TypeVar("C", bound=type)

_PASSES = ("forward", "backward", "updateOutput", "updateGradInput", "accGradParameters")
# It only passes a call on to a guarded method, and runs for every layer of a network.
_UNGUARDED = "Container.rethrowErrors"


def _is_ours(module_name: str) -> bool:
    return module_name.startswith("torchlegacy.")


def _parameters(method: Any) -> tuple[str, ...]:
    return tuple(method.__code__.co_varnames[1 : method.__code__.co_argcount])


def _shown(value: Any) -> str:
    return f"{value!r:.20}" if isinstance(value, int | float | str) else describe(value)


def _explain(error: Exception, method: FunctionType, arguments: tuple[Any, ...]) -> None:
    """Raises the error's counterpart, unless it is a TorchError already or comes from the user's own code."""
    counterpart = counterpart_of(error)
    if counterpart is None or not hasattr((*arguments, None)[0], "_typename"):
        return
    owner, given = arguments[0], ", ".join(map(_shown, arguments[1:]))
    if method.__name__ == "__init__":
        names = ", ".join(_parameters(method))
        message = f"cannot take ({given}) for ({names or '...'}): {error}"
    elif isinstance(error, AttributeError) and error.obj is owner:
        message = f"{method.__name__} needs the field {lua_name(error.name or '')}, which is missing"
    else:
        named = {name: x for name, x in fields(owner).items() if isinstance(name, str) and name[:1] != "_"}
        held = ", ".join(f"{name} = {_shown(x)}" for name, x in named.items())
        message = f"{method.__name__}({given}) failed: {error}. Check the arguments, and the fields: {held}"
    raise counterpart(message, function=owner._typename) from error


def _guarded(method: FunctionType) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except CAUGHT as error:
            if (others := refitted(method, arguments)) is not None:
                return call(*others)
            _explain(error, method, arguments)
            raise

    # A recurrent network makes thousands of these calls, and Python passes plain arguments much faster.
    def forward(self: Any, input: Any = None, *surplus: Any) -> Any:
        if surplus:
            return call(self, input, *surplus)
        try:
            return method(self, input)
        except CAUGHT as error:
            _explain(error, method, (self, input))
            raise

    def backward(self: Any, input: Any = None, gradOutput: Any = None, *surplus: Any) -> Any:
        if surplus:
            return call(self, input, gradOutput, *surplus)
        try:
            return method(self, input, gradOutput)
        except CAUGHT as error:
            _explain(error, method, (self, input, gradOutput))
            raise

    def scaled(self: Any, input: Any = None, gradOutput: Any = None, scale: Any = 1, *surplus: Any) -> Any:
        if surplus:
            return call(self, input, gradOutput, scale, *surplus)
        try:
            return method(self, input, gradOutput, scale)
        except CAUGHT as error:
            _explain(error, method, (self, input, gradOutput, scale))
            raise

    plain: dict[Any, Any] = {_parameters(each): each for each in (forward, backward, scaled)}
    return wraps(method)(plain.get(_parameters(method), call) if method.__name__ in _PASSES else call)


def guard_methods(cls: C) -> C:
    """Guards the constructor and the public methods that the library defines for this class."""
    for name, method in list(vars(cls).items()):
        is_public = name in ("__init__", "__str__", "__call__") or not name.startswith("_")
        # What is borrowed from elsewhere is guarded there, or is recognised by its identity.
        is_own = isinstance(method, FunctionType) and method.__globals__["__name__"] == cls.__module__
        if is_public and is_own and _is_ours(cls.__module__) and method.__qualname__ != _UNGUARDED:
            setattr(cls, name, _guarded(method))
        elif is_public and isinstance(method, staticmethod) and _is_ours(cls.__module__):
            setattr(cls, name, staticmethod(guarded(method.__func__)))
    return cls
