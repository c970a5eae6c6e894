"""Seeded random programs give what LuaJIT gives, as they are run and as they are migrated."""

import pytest

from tests.migrate.random_lua import Generator
from tests.migrate.runners import as_migrated, as_run, by_luajit
from torchlegacy import lua


@pytest.mark.parametrize("translated", [as_run, as_migrated])
@pytest.mark.parametrize("seed", range(60))
def test_same_output_as_luajit(seed, translated, tmp_path):
    lua.setup({"__name__": "test"})
    source = Generator(seed).program()
    assert translated(source, tmp_path).split("\n") == by_luajit(source).split("\n")
