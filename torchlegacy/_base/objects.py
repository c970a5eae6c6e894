"""The base of every class that Torch7 made with `torch.class`."""

from __future__ import annotations

from types import MethodType
from typing import Any, ClassVar

from torchlegacy._base.overrides import Overridable
from torchlegacy._base.registry import register_class
from torchlegacy._base.spelling import lua_name, python_name


class TorchObject(Overridable):
    """An object whose state is its fields, and whose class a file can name.

    A subclass is registered as it is defined: under `typename` if that is given, as `nn.Linear` for a class `Linear`
    anywhere in `torchlegacy.nn`, and under its bare name outside the library. `typename=""` marks a base that Torch7
    does not have.
    """

    _typename: ClassVar[str]
    #: The class's version in a file, Torch7's `__version`.
    _version: ClassVar[int] = 1
    #: Fields that only hold work space. Their contents differ from Torch7's, so comparisons leave them out.
    _scratch: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, typename: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if typename is None:
            library, _, path = cls.__module__.partition(".")
            typename = f"{path.partition('.')[0]}.{cls.__name__}" if library == "torchlegacy" else cls.__name__
        if typename:
            register_class(typename, cls)

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, python_name(name), None) if isinstance(name, str) else vars(self).get(name)

    def __setitem__(self, name: Any, value: Any) -> None:
        if isinstance(name, str):
            setattr(self, python_name(name), value)
        else:
            vars(self)[name] = value

    # Without this, Python would iterate through __getitem__ for ever.
    __iter__: ClassVar[Any] = None

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        return self._typename

    def __repr__(self) -> str:
        return str(self)

    def __getstate__(self) -> dict[Any, Any]:
        return fields(self)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        for name, value in state.items():
            self[name] = value


def fields(instance: TorchObject) -> dict[Any, Any]:
    """What Lua's `pairs` lists of an object: the fields that are not nil, in Lua's spelling, with nothing bound."""
    return {
        lua_name(name) if isinstance(name, str) else name: (
            value.__func__ if isinstance(value, MethodType) and value.__self__ is instance else value
        )
        for name, value in vars(instance).items()
        if value is not None
    }
