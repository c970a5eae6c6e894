// The gamma family and the inverse error function. All are computed in double.
#pragma once

#include "formulas/formula.cuh"

namespace special {

constexpr double PI = 3.141592653589793;

// Reflects a negative x, steps up to 12, and there sums the asymptotic series in Bernoulli numbers.
INLINE double psi(double x) {
    double total = 0;
    if (x <= 0) {
        if (x == rint(x)) return infinity();
        total = -PI / tan(PI * (x - rint(x)));
        x = 1 - x;
    }
    for (; x < 12; x++) total -= 1 / x;
    double z = 1 / (x * x);
    z *= 1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * (1.0 / 240 - z * (1.0 / 132 - z * (691.0 / 32760)))));
    return total + log(x) - 0.5 / x - z;
}

// By the derivative of each step of `psi`.
INLINE double psi_slope(double x) {
    const bool reflected = x < 0;
    const double pole = reflected ? PI / sin(PI * (x - rint(x))) : 0;
    double total = 0;
    for (x = reflected ? 1 - x : x; x < 16; x++) total += 1 / (x * x);
    double z = 1 / (x * x);
    z *= 1.0 / 6 - z * (1.0 / 30 - z * (1.0 / 42 - z * (1.0 / 30 - z * (5.0 / 66 - z * (691.0 / 2730)))));
    total += (1 + 0.5 / x + z) / x;
    return reflected ? pole * pole - total : total;
}

FORMULA(lgamma, (T x), ::lgamma(double(x)));
FORMULA(digamma, (T x), psi(x));
FORMULA(trigamma, (T x), psi_slope(x));
FORMULA(erfinv, (T x), ::erfinv(double(x)));

}  // namespace special
