"""`torchlegacy convert`."""

from __future__ import annotations

import argparse
import re
from typing import Any

from torchlegacy._base.messages import printable

SUMMARY = "convert a model to ONNX, PyTorch or plain arrays"
DESCRIPTION = """\
Converts a Torch7 model to the format that the name of OUT ends in:
  .onnx                 for ONNX Runtime and others, with a free batch size
  .py                   PyTorch source, with its weights in a .safetensors file beside it
  .safetensors, .npz    the weights alone, under Torch7's names
  .t7                   for a Torch7 without CUDA
Exits with 0 when done, 1 if the result differs from the original, and 2 for bad input."""
EXAMPLES = """\
example:
  torchlegacy convert checkpoint.t7 model.onnx --key model --input-size 1x3x224x224"""


_SIZE = re.compile(r"[1-9][0-9]{0,8}(x[1-9][0-9]{0,8})*")


def _input_size(text: str) -> Any:
    parts = text.lower().replace(" ", "").split(",")
    if not all(_SIZE.fullmatch(part) for part in parts):
        raise argparse.ArgumentTypeError(f"expected sizes such as 1x3x224x224, or 1x10,1x20 for a table, got {text!r}")
    sizes = [tuple(map(int, part.split("x"))) for part in parts]
    return sizes if len(sizes) > 1 else sizes[0]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .t7 file")
    add("out", metavar="OUT", help="the file to write")
    add("--key", help="where the model is inside a checkpoint, as in model or nets.2")
    add(
        "--input-size",
        metavar="SIZE",
        type=_input_size,
        help="as in 1x3x224x224, with commas between the tensors of a table; runs the result beside the original",
    )


def run(options: argparse.Namespace) -> int:
    from torchlegacy.export import convert

    result = convert(options.model, options.out, key=options.key, input_size=options.input_size)
    sizes = f": {', '.join(result.inputs)} -> {', '.join(result.outputs)}" if result.inputs else ""
    print(printable(f"Wrote {' and '.join(result.paths)}{sizes}"))
    if result.check is None:
        return 0
    verdict = "agrees with" if result.check.agrees else "DIFFERS from"
    print(
        f"It {verdict} the original: max error {result.check.error:.3g} in outputs up to {result.check.magnitude:.3g}"
    )
    return 0 if result.check.agrees else 1
