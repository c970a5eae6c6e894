"""Files that Torch7 wrote, in every dialect, hold what their manifest says, also after being saved again."""

import json
from pathlib import Path

import numpy as np
import pytest

from torchlegacy import TorchError, compare, torch
from torchlegacy.cli import main

MADE = Path(__file__).parent / "files" / "made"
BAD = MADE.with_name("bad")
MANIFEST = json.loads((MADE / "manifest.json").read_text())


def plain(value):
    return bytes.fromhex(value["hex"]).decode("utf-8", "surrogateescape") if isinstance(value, dict) else value


def follow(root, path):
    for key in path:
        root = root[plain(key)]
    return root


def check_tensor(x, expected):
    assert (x.type(), [x.size(dim + 1) for dim in range(x.dim())]) == (expected["type"], expected["size"])
    if x.dim():
        values = np.asarray(x).astype("f8").ravel()
        with np.errstate(invalid="ignore"):
            found = [values.sum(), values[0], values[-1]]
        np.testing.assert_allclose(found, [float(expected[key]) for key in ("sum", "first", "last")], 1e-6, 1e-6)


def check(root, claim):
    if paths := claim.get("same_object"):
        assert follow(root, paths[0]) is follow(root, paths[1])
    elif paths := claim.get("same_storage"):
        first, second = (x.storage() if torch.isTensor(x) else x for x in (follow(root, path) for path in paths))
        assert first is second
    elif "typename" in claim:
        assert torch.typename(follow(root, claim["path"])) == claim["typename"]
    elif "value" in claim:
        np.testing.assert_equal(follow(root, claim["path"]), plain(claim["value"]))
    else:
        check_tensor(follow(root, claim["path"]), claim["tensor"])


@pytest.mark.parametrize("saved_as", [None, "binary", "ascii"])
@pytest.mark.parametrize("entry", MANIFEST, ids=lambda entry: entry["file"])
def test_content(entry, saved_as):
    root = torch.load(MADE / entry["file"])
    if saved_as:
        root = torch.deserialize(torch.serialize(root, saved_as), saved_as)
    for claim in entry["checks"]:
        check(root, claim)
    if forward := entry.get("forward"):
        model, expected = follow(root, forward["path"]), np.load(MADE / forward["output"])
        model.evaluate()
        output = np.asarray(model.forward(torch.from_numpy(np.load(MADE / forward["input"]))))
        np.testing.assert_allclose(output, expected, 2e-4, 2e-4 * np.abs(expected).max(), strict=True)


@pytest.mark.parametrize("name", [entry["file"] for entry in MANIFEST])
def test_inspected(name, capsys):
    assert main(["inspect", str(MADE / name), "--all"]) == 0
    assert torch.type(torch.load(MADE / name)) in capsys.readouterr().out


@pytest.mark.parametrize("mode", ["binary", "ascii"])
@pytest.mark.parametrize("name", [entry["file"] for entry in MANIFEST])
def test_saved_and_loaded_again(name, mode, tmp_path):
    torch.save(tmp_path / name, torch.load(MADE / name), mode)
    assert compare(MADE / name, tmp_path / name, exact=True)


@pytest.mark.parametrize("name", ["tensor_root", "functions_type6", "functions_type7"])
def test_saved_byte_for_byte(name, tmp_path):
    torch.save(tmp_path / name, torch.load(MADE / f"{name}.t7"))
    assert (tmp_path / name).read_bytes() == (MADE / f"{name}.t7").read_bytes()


def test_compressed():
    assert torch.typename(torch.load(BAD / "ascii.t7.xz")) == "nn.Sequential"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pytorch_legacy", "a PyTorch checkpoint"),
        ("pytorch_zip", "a PyTorch checkpoint"),
        ("pickle", "a Python pickle"),
        ("lfs_pointer", "a Git LFS pointer"),
        ("text", "plain text"),
        ("truncated", "cut off at byte 403"),
        ("custom_write", "'MyPacked' wrote its own format"),
    ],
)
def test_unreadable(name, cause, capsys):
    path = str(BAD / f"{name}.t7")
    with pytest.raises(TorchError, match=cause):
        torch.load(path)
    for command in ["compare", path, path], ["inspect", path]:
        assert main(command) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line
