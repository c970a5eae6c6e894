"""The package against Torch7's list of names."""

from tests.torch.test_names import listed
from torchlegacy import nn

PUBLISHED = ["Inception", "InstanceNormalization", "ShaveImage", "SpatialCircularPadding", "TotalVariation"]
ADDITIONS = [f"nn.{name}" for name in ["setWinograd", "DataParallelTable", *PUBLISHED]]


def test_nn_has_the_listed_names_and_its_own_additions():
    assert sorted(f"nn.{name}" for name in dir(nn) if not name.startswith("_")) == sorted(listed("nn") + ADDITIONS)
