import pytest

import torchlegacy
from torchlegacy import TorchError, torch
from torchlegacy.cli import main


@pytest.fixture
def logs(tmp_path):
    def compare(old, new, encoding="utf-8", **options):
        (tmp_path / "old").write_bytes(old.encode())
        (tmp_path / "new").write_bytes(new.encode(encoding))
        return torchlegacy.compare(tmp_path / "old", tmp_path / "new", **options)

    return compare


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("loss 0.69314718", "loss 0.69314"),
        ("loss 0.693", "loss 0.69349"),
        ("loss 0.0123", "loss 0.0124"),
        ("1e-05\t2\t.5", "0.00001  2.0 0.5"),
        ("1.5e+003 -0", "1500 0"),
        ("-nan nan -1.#IND 1.#QNAN", "NaN -nan(ind) nan nan"),
        ("inf -1.#INF", "+Infinity -inf"),
        ("true nil table: 0x40a1b2c8", "True None table: 0x7f00aa11bb22"),
        ("\x1b[0;36m3\x1b[0m\n\n", "3\r\n"),
        (" [===>.... 1/2 ....]  ETA: 1s2ms | Step: 0ms   \b\b\b\r [=== 2/2 ===>]  Tot: 9ms | Step: 4ms \nend", "end"),
        ("10%\r50%\rdone 12\b3\n", "done 13"),
        ("1\n2\n", "1\n2"),
    ],
)
def test_the_same_numbers_in_other_spellings_match(logs, old, new):
    comparison = logs(old, new)
    assert comparison and comparison.entries


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("lr 0.01", "lr 0.02"),
        ("lr 1e-06", "lr 2e-06"),
        ("0.5", "0.54"),
        ("0.693", "0.695"),
        ("step 100000", "step 100001"),
        ("9007199254740993", "9007199254740992"),
        ("-1.25", "1.25"),
        ("nan", "0"),
        ("inf", "-inf"),
        ("info 1", "infinityo 1"),
        ("train 1", "test 1"),
        ("1 2", "1 2 3"),
        ("1", ""),
    ],
)
def test_differences(logs, old, new):
    assert not logs(old, new)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings(logs, encoding):
    assert logs("é 1.5\n", "é 1.5\r\n", encoding)


def test_tolerances(logs):
    assert not logs("0.6931", "0.6932", exact=True)
    assert logs("1.50", "1.5", exact=True)
    assert logs("100", "101", rtol=0.02)


def test_the_first_difference_is_named_and_an_extra_line_shifts_nothing(logs):
    lines = [f"epoch {epoch} loss {1 / epoch:.4f}" for epoch in range(1, 40)]
    changed = [*lines[:9], "epoch 10 loss 0.2000", *lines[10:20], "warning", *lines[20:-1]]
    comparison = logs("\n".join(lines), "\n".join(changed))
    found = [(entry.path, entry.status) for entry in comparison.differences]
    assert found == [("line 10", "differs"), ("new line 21", "extra"), ("line 39", "missing")]
    assert comparison.summary.endswith("The first is line 10: 0.1 vs 0.2")


def test_ignore_removes_text_or_lines(logs):
    old, new = "took 1.5s loss 2 steps\nSaving a.t7", "took 30ms loss 2 steps"
    assert logs(old, new, ignore=["took *s", "*ving*"])
    assert not logs(old, new.replace("2", "3"), ignore=["took *s", "*ving*"])


def test_data_files_are_not_taken_for_logs(tmp_path, capsys):
    log, ascii, pointer = tmp_path / "a.log", tmp_path / "model", tmp_path / "model.t7"
    log.write_text("3\n1\n")
    torch.save(ascii, {"x": 1}, "ascii")
    pointer.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert torchlegacy.compare(ascii, {"x": 1}) and torchlegacy.compare(log, log)
    with pytest.raises(TorchError, match="only with another text file"):
        torchlegacy.compare(ascii, log)
    with pytest.raises(TorchError, match="Git LFS"):
        torchlegacy.compare(pointer, pointer)
    assert main(["compare", str(log)]) == 2
    assert "got only a text log" in capsys.readouterr().err
