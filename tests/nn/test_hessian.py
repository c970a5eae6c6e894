import numpy as np
import pytest

from torchlegacy import TorchError, nn, torch


@pytest.fixture(autouse=True)
def enabled():
    torch.manualSeed(1)
    nn.hessian.enable()


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Linear(3, 2), (4, 3)),
        (lambda: nn.SpatialConvolution(2, 3, 2, 2), (2, 4, 3)),
        (lambda: nn.SpatialConvolutionLocal(2, 2, 3, 3, 2, 2), (2, 3, 3)),
        (lambda: nn.SpatialFullConvolution(2, 2, 2, 2, 2, 2), (2, 2, 3)),
        (lambda: nn.SpatialConvolutionMap(nn.tables.full(2, 2), 2, 2), (2, 3, 3)),
        (lambda: nn.SpatialFullConvolutionMap(nn.tables.full(2, 2), 2, 2), (2, 3, 3)),
    ],
)
def test_linear_layers_give_the_sums_of_squared_derivatives(make, shape):
    module = make()
    for part in ("Input", "Weight", "Bias"):
        assert getattr(nn.Jacobian, f"testDiagHessian{part}")(module, torch.Tensor(*shape)) < 1e-12


def test_a_network_keeps_its_gradients_and_flattens_its_diagonals():
    linear, criterion, x = nn.Linear(2, 3), nn.MSECriterion(), torch.Tensor([[0.5], [-2]])
    model = nn.Sequential().add(nn.Reshape(2, False)).add(linear).add(nn.Tanh())
    assert len(model.getParameters()) == 2
    model.initDiagHessianParameters()
    _, gradients, diagonals = model.getParameters()
    y = model.forward(x)
    above = criterion.updateDiagHessianInput(y, y)
    below = model.updateDiagHessianInput(x, above)
    model.accDiagHessianParameters(x, above)
    inner = 2 / 3 * (1 - np.asarray(y) ** 2) ** 2
    np.testing.assert_allclose(diagonals, [*np.outer(inner, [0.25, 4]).ravel(), *inner])
    np.testing.assert_allclose(below, (inner @ np.asarray(linear.weight) ** 2)[:, None])
    assert gradients.norm() == 0


def test_other_modules():
    x, above = torch.Tensor([0, 2]), torch.Tensor([3, 1])
    assert list(nn.L1Cost().updateDiagHessianInput(x)) == [0, 1]
    assert list(nn.Square().updateDiagHessianInput(x, above)) == [0, 16]
    np.testing.assert_allclose(nn.TanhShrink().updateDiagHessianInput(x, above), [6, 1 + np.cosh(2) ** -4])
    with pytest.raises(TorchError, match="undefined"):
        nn.ReLU().updateDiagHessianInput(x, above)
