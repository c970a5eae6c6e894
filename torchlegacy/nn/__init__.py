"""Torch7's `nn` package: modules, containers and criteria."""

from torchlegacy.nn import utils
from torchlegacy.nn._activations import PReLU, ReLU, Threshold
from torchlegacy.nn._classification import ClassNLLCriterion
from torchlegacy.nn._container import Container, Sequential
from torchlegacy.nn._criterion import Criterion
from torchlegacy.nn._linear import Linear
from torchlegacy.nn._module import Module
from torchlegacy.nn._softmax import LogSoftMax
