"""Adds the Cuda types to the torch package."""

from __future__ import annotations

from torchlegacy._cuda.kinds import CUDA_KINDS
from torchlegacy.torch._construction import publish_classes

publish_classes(CUDA_KINDS)
