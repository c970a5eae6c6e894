import gc

import numpy as np
import pytest

from tests.support import DTYPES, random_array, tensor
from torchlegacy import Table, TorchError, torch

SETTINGS = {
    "ascii": lambda file: file,
    "binary": lambda file: file.binary(),
    "big-endian": lambda file: file.binary().bigEndianEncoding(),
}


def memory_file(text):
    file = torch.MemoryFile()
    file.writeString(text)
    return file.seek(1)


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("name", DTYPES)
def test_numbers_come_back(name, setting, tmp_path):
    values = tensor(random_array(np.random.default_rng(0), 70_001, DTYPES[name])).storage()
    file = setting(torch.DiskFile(tmp_path / "f", "rw"))
    read, write = getattr(file, "read" + name), getattr(file, "write" + name)
    assert [write(values[1]), write(values), write(values)] == [None, 70_001, 70_001]
    file.seek(1)
    filled = type(values)(70_001)
    assert read() == values[1]
    np.testing.assert_array_equal(read(70_001), values)
    assert read(filled) == 70_001
    np.testing.assert_array_equal(filled, values)
    assert file.position() == (tmp_path / "f").stat().st_size + 1


def test_text_is_that_of_torch7():
    file = torch.MemoryFile()
    file.writeChar(65.7)
    file.writeFloat(torch.FloatStorage([1, 7.1]))
    file.writeDouble(0.1)
    file.noAutoSpacing().writeInt(torch.IntStorage([1, 2]))
    file.writeBool(0)
    assert file.storage().string() == "A\n1 7.0999999\n0.10000000000000001\n121\0"


def test_reading_text_stops_where_torch7_does():
    file = memory_file("12 -3\n4.5e1x 7\nline\n\nlast").quiet()
    steps = [(read(), file.position()) for read in (file.readInt, file.readShort, file.readDouble)]
    assert steps == [(12, 3), (-3, 7), (45, 12)]
    assert (file.readInt(2).size(), file.hasError()) == (0, True)
    assert [file.readString(format) for format in ("*l", "*l", "*l", "*a", "*a")] == ["x 7", "line", "", "last", ""]


def test_numbers_across_buffers():
    file = memory_file("-1.25e+2 inf\n" * 3000)
    assert [file.readDouble() for _ in range(6000)] == [-125, np.inf] * 3000


def test_short_longs(tmp_path):
    file = torch.DiskFile(tmp_path / "f", "rw").binary().bigEndianEncoding().longSize(4).noBuffer()
    file.writeLong(torch.LongStorage([1, -2]))
    assert (tmp_path / "f").read_bytes().hex() == "00000001fffffffe"
    assert list(file.seek(1).readLong(2)) == [1, -2]
    with pytest.raises(TorchError, match="4 bytes"):
        file.writeLong(2**31)


def test_quiet_and_pedantic():
    file = memory_file("1 2 3")
    with pytest.raises(TorchError, match="3 elements instead of"):
        file.readInt(2**60)
    assert file.hasError()
    assert not file.clearError().hasError()
    assert list(file.seek(1).quiet().readInt(5)) == [1, 2, 3]
    assert file.clearError().readObject() is None
    assert file.hasError()
    assert file.clearError().seek(99).hasError()


def test_references_span_objects():
    shared, file = Table(1), torch.MemoryFile().binary()
    file.writeObject(shared)
    file.writeObject([shared])
    file.referenced(False).writeObject(shared)
    file.seek(1).referenced(True)
    first = file.readObject()
    assert file.readObject()[1] is first
    assert file.readObject() is not first


def test_hook():
    file = torch.MemoryFile()
    file.writeObject({"x": torch.Tensor([1.5])}, "root", lambda x: x.float() if torch.isTensor(x) else x)
    assert file.seek(1).readObject().x.type() == "torch.FloatTensor"


def test_tensors_and_storages_read_and_write_themselves():
    file, x = torch.MemoryFile(), torch.Tensor([[1, 2], [3, 4]]).t()
    x.write(file)
    x.storage().write(file)
    y, storage = torch.Tensor(), torch.DoubleStorage(1)
    y.read(file.seek(1))
    storage.read(file)
    with pytest.raises(TorchError):
        storage.read(memory_file("3\n9 9"))
    assert (np.asarray(y).tolist(), list(storage)) == ([[1, 3], [2, 4]], [1, 2, 3, 4])


def test_memory_file_shares_its_storage():
    writer = torch.MemoryFile("w").binary()
    writer.writeObject("text")
    assert torch.MemoryFile(writer.storage(), "r").binary().readObject() == "text"
    assert str(writer.close()) == "torch.MemoryFile [status: closed -- mode:  w]"


def test_pipes(tmp_path):
    with torch.PipeFile(f"cat > '{tmp_path}/f'", "w").binary() as file:
        file.writeObject(torch.Tensor(200_000).fill(2))
    with torch.PipeFile(f"cat '{tmp_path}/f'").binary() as file:
        assert np.asarray(file.readObject()).sum() == 400_000
        with pytest.raises(TorchError):
            file.seek(1)


def test_a_dropped_file_is_closed_at_once(tmp_path):
    gc.disable()
    try:
        torch.DiskFile(tmp_path / "f", "w").writeObject("kept")
        assert torch.load(tmp_path / "f") == "kept"
    finally:
        gc.enable()


def test_a_quiet_file_that_cannot_be_opened_is_none(tmp_path):
    assert torch.DiskFile(tmp_path / "absent", "r", True) is None
    with pytest.raises(OSError, match="absent"):
        torch.DiskFile(tmp_path / "absent")


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.File(),
        lambda: torch.DiskFile(3),
        lambda: torch.MemoryFile("a"),
        lambda: torch.MemoryFile(torch.CharStorage([1])),
        lambda: torch.MemoryFile("r").quiet().writeInt(1),
        lambda: torch.MemoryFile("w").readInt(),
        lambda: torch.MemoryFile().close().position(),
        lambda: torch.MemoryFile().seek(0),
        lambda: torch.MemoryFile().longSize(3),
        lambda: torch.MemoryFile().readInt(-1),
        lambda: torch.MemoryFile().readString("*n"),
        lambda: torch.MemoryFile().writeInt(torch.LongStorage(1)),
    ],
)
def test_bad_calls(call):
    with pytest.raises(TorchError):
        call()


def test_mapped_storages(tmp_path):
    path = str(tmp_path / "f")
    torch.IntStorage(path, True, 3).fill(7)
    private = torch.IntStorage(path)
    private[1] = 1
    assert (list(private), list(torch.IntStorage(path, False, 2))) == ([1, 7, 7], [7, 7])
    for arguments in [(path, False, 4), (path, True, -1), (path + "x",)]:
        with pytest.raises(TorchError):
            torch.IntStorage(*arguments)
