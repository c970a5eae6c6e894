from typing import Any

class Kind:
    name: str
    code: int
    itemsize: int
    floating: bool
    format: str
    kernels: Any
    tensor_type: type[Any]
    storage_type: type[Any]
    index_kind: Kind
    mask_kind: Kind
    def __init__(self, name: str, kernels: Any) -> None: ...
    def cast(self, value: float) -> float: ...

def is_number(value: object) -> bool: ...
def as_number(value: object) -> float: ...
def to_integer(value: object) -> int: ...
