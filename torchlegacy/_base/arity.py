"""Turns Python's complaint about the number or the names of arguments into a TorchError."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar, cast

from torchlegacy._base.errors import TorchTypeError

F = TypeVar("F", bound=Callable[..., Any])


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
                raise TorchTypeError(str(error)) from None
            raise

    vars(call)["_checks_arity"] = True
    return cast(F, call)


def check_arity_of_methods(cls: type) -> None:
    for name, method in list(vars(cls).items()):
        if isinstance(method, FunctionType) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, with_checked_arity(method))
