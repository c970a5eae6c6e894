"""Where the CUDA sources are, and what each kernel in them takes."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_INSTALLED = Path(__file__).with_name("cuda")
#: Inside the package once it is installed, and at the root of a checkout.
FOLDER = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[2] / "cuda"

_KERNEL = re.compile(r"^(?:template <([^\n]*)>\s+)?__global__ void (\w+)\(([^)]*)\)", re.MULTILINE)


class Signature(NamedTuple):
    #: The names of the template's parameters.
    template: tuple[str, ...]
    #: The type of each parameter, by its name.
    parameters: dict[str, str]


def split_list(text: str) -> list[str]:
    """The items between the commas that are outside angle brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character == "<") - (character == ">")
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    return [" ".join(item.split()) for item in items if item.strip()]


def _by_name(declarations: str) -> dict[str, str]:
    return {name: type_ for type_, _, name in (item.rpartition(" ") for item in split_list(declarations))}


@cache
def texts() -> dict[str, str]:
    """Every source and header, by the name that includes it."""
    return {path.relative_to(FOLDER).as_posix(): path.read_text("utf-8") for path in sorted(FOLDER.rglob("*.cu*"))}


@cache
def signatures(file: str) -> dict[str, Signature]:
    return {
        name: Signature(tuple(_by_name(template)), _by_name(parameters))
        for template, name, parameters in _KERNEL.findall(texts()[file])
    }
