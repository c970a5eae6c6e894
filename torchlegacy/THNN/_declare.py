"""`declare` adds a function to `torchlegacy.THNN`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchlegacy._base.signatures import FLOAT_TYPES, Form
from torchlegacy._kernels.namespace import Namespace

_NAMESPACE = Namespace("torchlegacy.THNN")


def declare(name: str, summary: str, signature: str, target: Callable[..., Any], **keywords: Any) -> None:
    """A THNN function has one form, for Float and Double."""
    _NAMESPACE.declare(name, summary, Form(signature, target, FLOAT_TYPES, "None", **keywords)).undoes_resizing = True
