from collections.abc import Iterable
from typing import Any

from torchlegacy._base.table import Table
from torchlegacy._kernels.elements import Kind
from torchlegacy._kernels.storage import StorageBase
from torchlegacy._kernels.tensor import TensorBase

def from_table(kind: Kind, table: Any) -> Any: ...
def to_table(x: TensorBase) -> Table: ...
def storage_from(storage: StorageBase, values: Iterable[Any]) -> Any: ...
