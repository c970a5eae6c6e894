"""`declare` adds a function to `torchlegacy.THNN`."""

from torchlegacy._kernels.namespace import Namespace

declare = Namespace("torchlegacy.THNN").declare
