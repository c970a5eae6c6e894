"""The tensor and storage class of each element type.

They are Python classes so that methods can be added to them, which the torch package does, and scripts do too.
"""

from __future__ import annotations

from torchlegacy._base import registry
from torchlegacy._base.signatures import ALL_TYPES
from torchlegacy._kernels import cpu
from torchlegacy._kernels.elements import Kind
from torchlegacy._kernels.storage import StorageBase
from torchlegacy._kernels.tensor import TensorBase


class Tensor(TensorBase):
    """What tensors of all element types share."""

    __slots__ = ()


class Storage(StorageBase):
    """What storages of all element types share."""

    __slots__ = ()


def _define_class(kind: Kind, base: type, summary: str) -> type:
    name = kind.name + base.__name__
    cls = type(name, (base,), {"__slots__": (), "__module__": "torchlegacy.torch", "__doc__": summary, "_kind": kind})
    cls.new = cls  # type: ignore[attr-defined]
    registry.register_class(f"torch.{name}", cls)
    return cls


def _define_kinds() -> dict[str, Kind]:
    kinds = {name: Kind(name, cpu) for name in ALL_TYPES}
    for name, kind in kinds.items():
        kind.tensor_type = _define_class(kind, Tensor, f"A strided view of a {name}Storage, indexed from 1.")
        kind.storage_type = _define_class(kind, Storage, f"A flat array of {name} elements, indexed from 1.")
        kind.index_kind, kind.mask_kind = kinds["Long"], kinds["Byte"]
    return kinds


KINDS = _define_kinds()


def kind_named(typename: object) -> Kind | None:
    """The kind of the tensor class with this Torch7 name, if there is one."""
    cls = registry.find_class(typename) if isinstance(typename, str) else None
    return cls._kind if cls and issubclass(cls, Tensor) else None


def default_kind() -> Kind:
    kind = kind_named(registry.default_tensor_type)
    assert kind
    return kind
