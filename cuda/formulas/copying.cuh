// Filling, and conversion to each element type.
#pragma once

#include "formulas/formula.cuh"

namespace copying {

FORMULA(fill, (T value), value);
FORMULA(to_byte, (T x), convert<Byte>(x));
FORMULA(to_char, (T x), convert<Char>(x));
FORMULA(to_short, (T x), convert<Short>(x));
FORMULA(to_int, (T x), convert<Int>(x));
FORMULA(to_long, (T x), convert<Long>(x));
FORMULA(to_float, (T x), convert<Float>(x));
FORMULA(to_double, (T x), convert<Double>(x));
FORMULA(to_half, (T x), convert<Half>(x));

}  // namespace copying
