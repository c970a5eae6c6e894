"""Element-wise functions."""

from torchlegacy._base.signatures import Form
from torchlegacy.TH import _elementwise as elementwise
from torchlegacy.torch._declare import declare, in_place

declare(
    "add",
    "Adds a number, or `value` times another tensor.",
    Form("[result], x, value: number", elementwise.add),
    Form("[result], x, value: number = 1, y", elementwise.cadd),
    method=in_place,
)
declare("mul", "Multiplies by a number.", Form("[result], x, value: number", elementwise.mul), method=in_place)
declare("cmul", "Multiplies element by element.", Form("[result], x, y", elementwise.cmul), method=in_place)
