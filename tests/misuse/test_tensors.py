"""Wrong arguments end in a result or a TorchError, and a refused call changes nothing."""

import operator

import numpy as np
import pytest

from torchlegacy import TH, Table, TorchError, torch


@pytest.mark.parametrize("call", [lambda r, x: torch.mm(r, x, x), torch.cumsum, torch.sort, torch.diag])
def test_an_input_whose_storage_has_shrunk_is_refused_before_the_result_is_resized(call):
    result, x = torch.ones(1), torch.ones(3, 3)
    x.storage().resize(4)
    with pytest.raises(TorchError, match="needs 9 elements"):
        call(result, x)
    assert list(result) == [1]


@pytest.mark.parametrize(
    ("second_type", "call"),
    [
        ("i8", lambda first, second, x: torch.max(first, second, x, 1)),
        ("i8", torch.sort),
        ("i8", lambda first, second, x: TH.mode(first, second, x, 0, False)),
        ("f8", torch.qr),
        ("f8", lambda first, second, x: torch.gesv(second, first, x, x)),
    ],
)
def test_a_result_that_cannot_grow_leaves_the_other_alone(second_type, call):
    first = torch.ones(1)
    with pytest.raises(TorchError, match="cannot grow"):
        call(first, torch.from_numpy(np.zeros(1, second_type)), torch.eye(3))
    assert list(first) == [1]


@pytest.mark.parametrize(
    "use",
    [
        float,
        int,
        abs,
        operator.invert,
        lambda x: x & x,
        lambda x: 1 | x,
        lambda x: x // 2,
        lambda x: 5 % x,
        lambda x: pow(x, 2, 3),
        lambda x: operator.delitem(x, 1),
        lambda x: operator.setitem(x.view(1, 1), (1, 1), x),
        lambda x: torch.add(x, 1, "torch.ByteTensor"),
        lambda x: torch.type(x, x),
        lambda x: torch.Tensor(size=3),
        lambda x: torch.DiskFile(),
        lambda x: torch.include(1, x),
        lambda x: torch.CmdLine().option(),
        lambda x: torch.MemoryFile().seek(offset=1),
    ],
)
def test_what_torch7_does_not_have_is_a_torch_type_error(use):
    with pytest.raises(TorchError) as caught:
        use(torch.ByteTensor([ord("7")]))
    assert isinstance(caught.value, TypeError)


def test_a_type_error_in_a_callback_is_left_as_it_is():
    with pytest.raises(TypeError) as caught:
        torch.MemoryFile().writeObject(1, None, lambda *_: len(1))
    assert not isinstance(caught.value, TorchError)


def test_saving_in_the_order_of_pytorch_gets_a_hint(tmp_path):
    with pytest.raises(TorchError, match="file name first"):
        torch.save(torch.ones(1), tmp_path / "x.t7")
    assert not list(tmp_path.iterdir())


def test_an_array_is_no_key():
    with pytest.raises(TorchError, match="cannot be the key"):
        Table()[np.ones(2)] = 1
