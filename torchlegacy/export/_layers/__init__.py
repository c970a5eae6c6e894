"""Each layer, described once as operations of the graph. Importing a module here registers its rules."""

from torchlegacy.export._layers import containers, convolution, normalisation, pointwise, pooling, shapes, tables

__all__ = ["containers", "convolution", "normalisation", "pointwise", "pooling", "shapes", "tables"]
