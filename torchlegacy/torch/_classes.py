"""Torch7's class system."""

from torchlegacy._base.registry import type_of
from torchlegacy.torch._declare import NAMESPACE

NAMESPACE.add("type", type_of)
