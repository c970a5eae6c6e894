"""`declare` adds a function to `torchlegacy.TH`."""

from torchlegacy._kernels.namespace import Namespace

declare = Namespace("torchlegacy.TH").declare
