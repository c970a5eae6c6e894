"""Seeded random programs give what LuaJIT gives, as they are run and as they are migrated."""

import pytest
from lupa.luajit21 import LuaRuntime

from tests.migrate.random_lua import Generator
from torchlegacy import lua, migrate
from torchlegacy._base.spelling import decode


def by_luajit(source):
    runtime = LuaRuntime(encoding=None)
    runtime.execute(b"jit.off()")
    return decode(runtime.execute(source.encode()))


def as_run(source, folder):
    return lua.loadstring(source)()


def as_migrated(source, folder):
    (folder / "main.lua").write_text(source)
    namespace = {"__name__": "main"}
    exec(migrate.translate(folder, lua.Library()).texts["main.lua"], namespace)
    return namespace["EXPORT"]


@pytest.mark.parametrize("translated", [as_run, as_migrated])
@pytest.mark.parametrize("seed", range(60))
def test_same_output_as_luajit(seed, translated, tmp_path):
    lua.setup({"__name__": "test"})
    source = Generator(seed).program()
    assert translated(source, tmp_path).split("\n") == by_luajit(source).split("\n")
