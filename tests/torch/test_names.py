"""The packages against Torch7's lists of names, and the generated files against the packages."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from torchlegacy import TH, TorchError, torch

ROOT = Path(__file__).parents[2]
OWNERS = {"torch": torch, "Tensor": torch.Tensor(), "Storage": torch.Storage()}


def listed(package):
    return (ROOT / "compat_tests" / "names" / f"{package}.txt").read_text().split()


def documented_exceptions():
    section = (ROOT / "docs" / "differences.md").read_text().split("### Names that only")[1].split("\n#")[0]
    rows = re.findall(r"^\| (`.+?) \| (.+) \|$", section, re.MULTILINE)
    return {name: advice for names, advice in rows for name in re.findall(r"`(.+?)`", names)}


def lookup(name):
    owner, attribute = name.split(".")
    return OWNERS[owner], "class_" if attribute == "class" else attribute


def test_torch_lacks_only_the_documented_names():
    assert {name for name in listed("torch") if not hasattr(*lookup(name))} == set(documented_exceptions())


def test_th_has_exactly_the_listed_names():
    assert sorted(f"TH.{name}" for name in dir(TH) if not name.startswith("_")) == sorted(listed("TH"))


@pytest.mark.parametrize(("name", "advice"), documented_exceptions().items())
def test_a_name_of_lua_says_what_to_use(name, advice):
    with pytest.raises(TorchError, match=re.escape(f"use {advice}")):
        getattr(*lookup(name))


def test_stubs_and_reference_are_up_to_date():
    # In a process of its own, since other tests add methods and classes.
    command = [sys.executable, "-m", "buildtools.reference", "--check"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_code_that_the_stubs_accept_runs():
    runpy.run_path(str(ROOT / "tests" / "typing" / "ported.py"))["main"]()
