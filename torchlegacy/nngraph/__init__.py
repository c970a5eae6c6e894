"""Torch7's `nngraph` package: networks as graphs of modules.

x = nn.Identity()()
model = nn.gModule([x], [nn.Tanh()(nn.Linear(20, 10)(x))])
"""

from torchlegacy.nngraph import graph, simple_print
from torchlegacy.nngraph._adapters import JustElement, JustTable
from torchlegacy.nngraph._gmodule import setDebug
from torchlegacy.nngraph._node import Node, annotateNodes, nest
from torchlegacy.nngraph.graph import display

__all__ = ["JustElement", "JustTable", "Node", "annotateNodes", "display", "graph", "nest", "setDebug", "simple_print"]
