"""Element-wise functions."""

from torchlegacy.TH._pointwise import Pointwise

add = Pointwise("arithmetic.add_value")
cadd = Pointwise("arithmetic.add_scaled", order=(0, 1, 3, 2))
mul = Pointwise("arithmetic.multiply_by_value")
cmul = Pointwise("arithmetic.multiply")
