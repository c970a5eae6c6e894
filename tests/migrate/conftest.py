import os
import subprocess
import sys
from pathlib import Path

import pytest

import torchlegacy
from torchlegacy import nn
from torchlegacy.cli import main


class Project:
    """A folder of Lua files, with ways to run them."""

    def __init__(self, folder):
        self.folder = folder / "my project"
        self.folder.mkdir()
        self.environment = {"PYTHONPATH": str(Path(torchlegacy.__file__).parents[1]), "XDG_CACHE_HOME": str(folder)}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def python(self, *arguments):
        environment = os.environ | self.environment
        return subprocess.run(
            [sys.executable, *arguments], cwd=self.folder, env=environment, capture_output=True, text=True
        )

    def run(self, *arguments):
        return self.python("-m", "torchlegacy", "run", *arguments)

    def migrate(self, *options):
        return main(["migrate", str(self.folder), *options])

    def printed_both_ways(self, script="main.lua", *arguments):
        """What the script prints, which must be the same when it is run and once the Lua is gone."""
        direct = self.run(script, *arguments)
        assert (direct.returncode, direct.stderr) == (0, "")
        assert self.migrate() == 0
        for source in self.folder.rglob("*.lua"):
            source.unlink()
        migrated = self.python(script.removesuffix("lua") + "py", *arguments)
        assert (migrated.returncode, migrated.stderr, migrated.stdout) == (0, "", direct.stdout)
        return direct.stdout


@pytest.fixture(autouse=True)
def remove_classes_of_scripts():
    before = set(vars(nn))
    yield
    for name in vars(nn).keys() - before:
        if not name.startswith("_"):
            delattr(nn, name)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
