// The functions that CUDA's maths library has.
#pragma once

#include "formulas/formula.cuh"

#define FROM_LIBRARY(name) FORMULA(name, (T x), ::name(x))

namespace exponentials {

FROM_LIBRARY(exp);
FROM_LIBRARY(log);
FROM_LIBRARY(log1p);
FROM_LIBRARY(tanh);
FROM_LIBRARY(sinh);
FROM_LIBRARY(cosh);
FORMULA(sigmoid, (T x), logistic_of(x));

}  // namespace exponentials

namespace trigonometry {

FROM_LIBRARY(sin);
FROM_LIBRARY(cos);
FROM_LIBRARY(tan);
FROM_LIBRARY(asin);
FROM_LIBRARY(acos);
FROM_LIBRARY(atan);
FORMULA(atan2, (T x, T y), ::atan2(x, y));
using moderate_sin = sin;
using moderate_cos = cos;

}  // namespace trigonometry

namespace rounding {

FROM_LIBRARY(floor);
FROM_LIBRARY(ceil);
FROM_LIBRARY(trunc);
FROM_LIBRARY(round);
FORMULA(frac, (T x), x - ::trunc(x));

}  // namespace rounding

namespace powers {

// CUDA's pow is good to 2 ulp, so a whole power may come out just short of itself, and be cut to the integer below.
template <typename T> INLINE T raised(T x, T y) {
    if constexpr (floating<T>) return T(pow(double(x), double(y)));
    else return convert<T>(y < 0 && (x > 1 || Long(x) < -1) ? 0.0 : rint(pow(double(x), double(y))));
}

FROM_LIBRARY(sqrt);
FORMULA(rsqrt, (T x), 1 / ::sqrt(x));
FORMULA(square, (T x), x * x);
FORMULA(cube, (T x), x * x * x);
FORMULA(inverse_square, (T x), 1 / (x * x));
FORMULA(power, (T x, T y), raised(x, y));
FORMULA(power_of_value, (T x, T base), raised(base, x));
using power_by_value = power;

}  // namespace powers
