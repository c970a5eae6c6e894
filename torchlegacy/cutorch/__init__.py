"""Torch7's `cutorch` package: the Cuda types, devices, streams and seeds. Importing it chooses the device."""

from torchlegacy.cutorch import _types  # noqa: F401
