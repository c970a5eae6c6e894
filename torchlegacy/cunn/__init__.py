"""Torch7's `cunn` package. nn's modules run on Cuda tensors as they are, so importing it only loads cutorch and nn."""

from torchlegacy import cutorch, nn  # noqa: F401
