"""`torchlegacy run`."""

from __future__ import annotations

import argparse
import os

from torchlegacy._cuda.choice import DEVICES

SUMMARY = "run a Lua script as th would"
DESCRIPTION = """\
Runs a Torch7 script as `th` would, by translating it to Python in memory.
Exits with the script's status: 1 after an error, and 2 if the script cannot be read."""
EXAMPLES = """\
examples:
  torchlegacy run train.lua -epochs 3
  torchlegacy run --device cpu train.lua -gpuid 0"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--device {auto,cuda,cpu}] script [arguments ...]"
    parser.add_argument(
        "--device", choices=DEVICES, help="where Cuda tensors live (default: TORCHLEGACY_DEVICE, or else auto)"
    )
    parser.add_argument("script", nargs=argparse.PARSER, help="a Lua file, and the arguments that it gets")


def run(options: argparse.Namespace) -> int:
    from torchlegacy import lua

    if options.device:
        os.environ["TORCHLEGACY_DEVICE"] = options.device
    script, *arguments = options.script
    return lua.run(script, arguments)
