from collections.abc import Callable

from torchlegacy._kernels.tensor import TensorBase

def transform(
    function: Callable[..., object], x: TensorBase, y: TensorBase | None = None, z: TensorBase | None = None
) -> None: ...
