"""Turns Python's complaint about the number or the names of arguments into a TorchError.

Translated Lua gets Lua's rule instead: missing arguments are nil, and extra ones are dropped.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar, cast

from torchlegacy._base.errors import TorchTypeError

F = TypeVar("F", bound=Callable[..., Any])

#: In the globals of a file that was translated from Lua.
LUA_MARK = "__lua__"
_GO_BETWEENS = ("torchlegacy.lua.", "torchlegacy._base.", "torchlegacy.nn._guarding", "torchlegacy.cutorch._calls")
_VARIADIC = 0x04  # inspect.CO_VARARGS; that module is slow to import


def is_called_from_lua() -> bool:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_GO_BETWEENS):
        frame = frame.f_back
    return LUA_MARK in frame.f_globals


def fitted(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments, cut or filled up with None to as many as a Python function takes."""
    if type(function) is not FunctionType:
        return arguments
    code = function.__code__
    if not code.co_flags & _VARIADIC:
        arguments = arguments[: code.co_argcount]
    return arguments + (None,) * (code.co_argcount - len(function.__defaults__ or ()) - len(arguments))


def refitted(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """After a failed call: other arguments to try, if Lua passed too many or too few."""
    others = fitted(function, arguments)
    return others if len(others) != len(arguments) and is_called_from_lua() else None


def with_checked_arity(function: F) -> F:
    if hasattr(function, "_checks_arity"):
        return function

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            # With no frame beyond this one, the function was never entered.
            if error.__traceback__ and error.__traceback__.tb_next is None:
                if (others := refitted(function, arguments)) is not None:
                    return function(*others)
                raise TorchTypeError(str(error)) from None
            raise

    vars(call)["_checks_arity"] = True
    return cast(F, call)


def check_arity_of_methods(cls: type) -> None:
    for name, method in list(vars(cls).items()):
        if isinstance(method, FunctionType) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, with_checked_arity(method))
