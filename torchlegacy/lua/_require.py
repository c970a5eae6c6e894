"""`require`, `package`, `include` and `module`."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from torchlegacy import torch
from torchlegacy._base import registry
from torchlegacy._base.semantics import first, is_true
from torchlegacy._base.spelling import python_name
from torchlegacy._base.table import Table, metatable_of, set_metatable
from torchlegacy.lua._arguments import check_string
from torchlegacy.lua._calls import call
from torchlegacy.lua._chunks import existing, open_chunk, script_folder, setfenv
from torchlegacy.lua._errors import LuaError
from torchlegacy.lua._frames import lua_frame
from torchlegacy.lua._globals import G
from torchlegacy.lua._objects import as_package

_NEARBY = "?.lua;?/init.lua"
_PACKAGES = os.path.join(os.path.dirname(__file__), "packages")
#: The packages that another one loads.
_NEEDS = {"nngraph": ("nn", "graph"), "image": ("sys", "xlua"), "cunn": ("cutorch", "nn"), "cudnn": ("cutorch", "nn")}
_DRAWS_OF_NN = 4

loaded = Table()
package = Table(loaded=loaded, preload=Table(), loaders=Table(), config="/\n;\n?\n!\n-", cpath="")
package.path = (os.environ.get("LUA_PATH") or ";;").replace(";;", ";./?.lua;./?/init.lua;").strip(";")
_loading: set[str] = set()


def _calling_file() -> str:
    frame = lua_frame()
    return frame.f_code.co_filename if frame else ""


def _candidates(name: str, templates: str, folder: str = "") -> Iterator[str]:
    stem = name.lstrip("./")
    relative = name[: len(name) - len(stem)] + stem.replace(".", "/")
    return (os.path.join(folder, template.replace("?", relative)) for template in templates.split(";") if template)


def searchpath(name: Any = None, templates: Any = None, *_: Any) -> Any:
    paths = list(_candidates(check_string(name, 1, "searchpath"), check_string(templates, 2, "searchpath")))
    return next(filter(existing, paths), None) or (None, "".join(f"\n\tno file '{path}'" for path in paths))


def _project_file(name: str) -> str | None:
    caller = _calling_file()
    paths = [
        *_candidates(name, _NEARBY, os.path.dirname(caller)),
        *_candidates(name, package.path),
        *_candidates(name, package.path, script_folder()),
    ]
    # A script may have the name of the package that it needs.
    found = filter(None, map(existing, paths))
    return next((path for path in found if os.path.abspath(path) != os.path.abspath(caller)), None)


def our_module(name: str) -> ModuleType | None:
    """One of Torch7's packages, or the file of that name in `packages`."""
    parts = [python_name(part) for part in name.replace("/", ".").split(".")]
    if not all(part.isidentifier() and not part.startswith("_") for part in parts):
        return None
    path = os.path.join(_PACKAGES, *parts)
    if os.path.isfile(path + ".py") or os.path.isfile(os.path.join(path, "__init__.py")):
        return importlib.import_module(".".join(["torchlegacy.lua.packages", *parts]))
    return registry.find_package(name)


def _load_ours(name: str) -> Any:
    module = our_module(name)
    if module is None:
        raise LuaError(f"module '{name}' not found")
    for needed in _NEEDS.get(name, ()):
        require(needed)
    is_of_torch = not module.__name__.startswith("torchlegacy.lua.")
    if name == "nn":
        # Torch7's nn loaded its tests too, which took so many random numbers.
        for _ in range(_DRAWS_OF_NN):
            torch.random()
    for key, value in vars(module).get("GLOBALS", {name: module} if is_of_torch else {}).items():
        G[key] = as_package(value)
    return as_package(vars(module).get("EXPORT", module))


def _loader(name: str) -> Any:
    if preloaded := package.preload[name]:
        return preloaded
    if file := _project_file(name):
        return open_chunk(file)
    return next(filter(callable, (first(call(searcher, name)) for searcher in package.loaders)), _load_ours)


def require(name: Any = None, *_: Any) -> Any:
    name = check_string(name, 1, "require")
    if is_true(loaded[name]):
        return loaded[name]
    if name in _loading:
        raise LuaError(f"loop or previous error loading module '{name}'")
    _loading.add(name)
    try:
        value = first(call(_loader(name), name))
    finally:
        _loading.discard(name)
    if value is not None or loaded[name] is None:
        loaded[name] = True if value is None else value
    return loaded[name]


def include(file: Any = None, *_: Any) -> Any:
    """Runs a file that lies beside the calling one."""
    return open_chunk(os.path.join(os.path.dirname(_calling_file()), check_string(file, 1, "include")))()


def torch_include(name: Any = None, file: Any = None, *_: Any) -> None:
    """Runs a file of a package."""
    home = _project_file(f"{check_string(name, 1, 'include')}.init") or _calling_file()
    open_chunk(os.path.join(os.path.dirname(home), check_string(file, 2, "include")))()


def module(name: Any = None, *options: Any) -> None:
    """Makes the rest of the calling file define a package's fields in place of globals."""
    home = G
    for part in check_string(name, 1, "module").split("."):
        home[part] = home[part] or Table()
        home = home[part]
    loaded[name] = home._M = home
    home._NAME, home._PACKAGE = name, name[: name.rfind(".") + 1]
    setfenv(1, home)
    for option in options:
        call(option, home)


def seeall(table: Table, *_: Any) -> None:
    set_metatable(table, metatable_of(table) or Table())
    metatable_of(table)["__index"] = G


package.searchpath, package.seeall, package.searchers = searchpath, seeall, package.loaders
