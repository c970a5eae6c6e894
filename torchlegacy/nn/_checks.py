"""Checks of what a module is given. Their errors name the module."""

from __future__ import annotations

from typing import Any

from torchlegacy._base.errors import TorchTypeError, TorchValueError
from torchlegacy._base.objects import TorchObject
from torchlegacy._base.registry import type_of
from torchlegacy._base.table import Table, as_table, is_table, pairs
from torchlegacy._kernels import elements
from torchlegacy._kernels.tensor import TensorBase, size_text


def describe(value: Any, depth: int = 0) -> str:
    """A tensor's type and sizes, or those of a table's tensors."""
    if isinstance(value, TensorBase):
        return f"{value._kind.label}Tensor {size_text(value)}"
    if not is_table(value):
        return type_of(value)
    items = list(as_table(value))
    shown = [describe(item, depth + 1) for item in items[:6]] if depth < 3 else []
    return "{" + ", ".join(shown + ["..."] * (len(shown) < len(items))) + "}"


def refusal(module: TorchObject, message: str) -> TorchValueError:
    return TorchValueError(message, function=module._typename)


def as_tensor(module: TorchObject, value: Any, *dims: int) -> Any:
    """The value, if it is a tensor with one of these numbers of dimensions; with any, if none is given."""
    if not isinstance(value, TensorBase):
        raise TorchTypeError(f"expected a tensor, got {describe(value)}", function=module._typename)
    if dims and value._ndim not in dims:
        raise refusal(module, f"expected {' or '.join(map(str, dims))} dimensions, got {describe(value)}")
    return value


def as_number(module: TorchObject, name: str, value: Any, default: float | None = None) -> Any:
    """The value, if it is a number; the default, if there is one and the value was left out."""
    if value is None and default is not None:
        return default
    if not elements.is_number(value):
        raise TorchTypeError(f"expected a number for the {name}, got {describe(value)}", function=module._typename)
    return elements.as_number(value)


def as_flag(module: TorchObject, name: str, value: Any, default: bool = False) -> bool:
    if value is not None and not isinstance(value, bool):
        raise TorchTypeError(f"expected a boolean for the {name}, got {describe(value)}", function=module._typename)
    return default if value is None else value


def check_like(module: TorchObject, gradOutput: Any, input: Any) -> None:
    """For element-wise layers that take several steps: both must be tensors of one type and count."""
    if as_tensor(module, gradOutput)._kind is not as_tensor(module, input)._kind or gradOutput._count != input._count:
        raise refusal(module, f"expected a gradient like the input, {describe(input)}, got {describe(gradOutput)}")


def _is_blank(value: Any) -> bool:
    if isinstance(value, TensorBase):
        return not value._count
    return value is None or (isinstance(value, Table) and value[1] is None and not pairs(value))


def check_forward(module: Any, gradOutput: Any) -> None:
    """Refuses the gradient of an output that was never made. A script may run a container's modules by itself."""
    if _is_blank(module.output) and not _is_blank(gradOutput):
        modules = module.modules
        if modules is None or (len(modules) and _is_blank(modules[len(modules)].output)):
            raise refusal(module, "call forward before backward")


def as_items(module: TorchObject, value: Any, at_least: int = 0) -> Table:
    """The value as a Table, if it is any kind of table with enough items."""
    if not is_table(value):
        raise TorchTypeError(f"expected a table, got {describe(value)}", function=module._typename)
    table = as_table(value)
    if len(table) < at_least:
        raise refusal(module, f"expected a table of {at_least} items, got {describe(value)}")
    return table
