"""Makes a TorchError of what Python raises when a public function is given something it cannot use.

Functions check what users are likely to get wrong, and say what was expected. This catches the rest, at no cost to a
call that succeeds but one more frame. An error from the user's own code, such as a callback, is left as it is.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar, cast

from torchlegacy._base.arity import refitted
from torchlegacy._base.errors import TorchError, TorchIndexError, TorchMemoryError, TorchTypeError, TorchValueError
from torchlegacy._base.registry import type_of

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_COUNTERPARTS: dict[type[Exception], type[TorchError]] = {
    TypeError: TorchTypeError,
    AttributeError: TorchTypeError,
    LookupError: TorchIndexError,
    ValueError: TorchValueError,
    ArithmeticError: TorchValueError,
    RecursionError: TorchValueError,
    MemoryError: TorchMemoryError,
}
CAUGHT = tuple(_COUNTERPARTS)
_LIBRARIES = {"torchlegacy", "numpy", "scipy", "PIL", "matplotlib", *sys.stdlib_module_names}


def counterpart_of(error: Exception) -> type[TorchError] | None:
    """The class to raise in its place. None for a TorchError, and for an error that passed through the user's code."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        trace = trace.tb_next
    if trace or isinstance(error, TorchError):
        return None
    return next(ours for theirs, ours in _COUNTERPARTS.items() if isinstance(error, theirs))


def _shown(value: Any) -> str:
    is_short = isinstance(value, float | str) or (isinstance(value, int) and abs(value) < 2**64)
    return f"{value!r:.40}" if is_short else type_of(value)


def guarded(function: F) -> F:
    if hasattr(function, "_is_guarded"):
        return function

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except CAUGHT as error:
            # With no frame beyond this one, the function was never entered.
            if isinstance(error, TypeError) and error.__traceback__ and error.__traceback__.tb_next is None:
                if (others := refitted(function, arguments)) is not None:
                    return call(*others)
                raise TorchTypeError(str(error)) from None
            if counterpart := counterpart_of(error):
                given = [*map(_shown, arguments), *(f"{name}={_shown(value)}" for name, value in keywords.items())]
                raise counterpart(f"cannot take ({', '.join(given)}): {error}", function=call.__qualname__) from error
            raise

    vars(call)["_is_guarded"] = True
    return cast(F, call)


def guarded_class(cls: C) -> C:
    """Guards the constructor and the public methods."""
    for name, method in list(vars(cls).items()):
        if name in ("__new__", "__init__", "__str__") or not name.startswith("_"):
            if isinstance(method, FunctionType):
                setattr(cls, name, guarded(method))
            elif isinstance(method, staticmethod):
                setattr(cls, name, staticmethod(guarded(method.__func__)))
    return cls
