"""Torch7's `nn` package: modules, containers and criteria."""

from torchlegacy.nn import utils as utils
from torchlegacy.nn._activations import PReLU as PReLU
from torchlegacy.nn._activations import ReLU as ReLU
from torchlegacy.nn._activations import Threshold as Threshold
from torchlegacy.nn._classification import ClassNLLCriterion as ClassNLLCriterion
from torchlegacy.nn._container import Container as Container
from torchlegacy.nn._container import Sequential as Sequential
from torchlegacy.nn._criterion import Criterion as Criterion
from torchlegacy.nn._linear import Linear as Linear
from torchlegacy.nn._module import Module as Module
from torchlegacy.nn._softmax import LogSoftMax as LogSoftMax
