"""The gamma family, the inverse error function and the Dirichlet gradient. All are computed in double."""

from libc cimport math
from libc.math cimport INFINITY, M_2_SQRTPI, M_PI, NAN, copysign, fabs, isnan, log, pow, rint, sqrt

from torchlegacy._kernels.elements cimport real


cdef extern from *:
    """
    /* The fit that defines dirichlet_grad (Jankowiak and Obermeyer, 2018): a numerator and a denominator, each by
       powers of log(x), log(alpha / x) and log(total x / alpha). */
    static const double tl_beta_fit[2][3][3][4] = {

    };
    """
    const double BETA_FIT "tl_beta_fit"[2][3][3][4]


cdef inline real lgamma(real x) noexcept nogil:  # cost 200
    return <real>math.lgamma(x)


cdef inline double _digamma(double x) noexcept nogil:
    """Reflects a negative x, steps up to 12, and there sums the asymptotic series in Bernoulli numbers."""
    cdef double total = 0, z
    if x <= 0:
        if x == rint(x):
            return INFINITY
        total, x = -M_PI / math.tan(M_PI * (x - rint(x))), 1 - x
    while x < 12:
        total, x = total - 1 / x, x + 1
    z = 1 / (x * x)
    z *= 1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * (1.0 / 240 - z * (1.0 / 132 - z * (691.0 / 32760)))))
    return total + log(x) - 0.5 / x - z


cdef inline real digamma(real x) noexcept nogil:  # cost 200
    return <real>_digamma(x)


cdef inline double _trigamma(double x) noexcept nogil:
    """By the derivative of each step of `_digamma`."""
    cdef double total = 0, z
    if x < 0:
        z = M_PI / math.sin(M_PI * (x - rint(x)))
        return z * z - _trigamma(1 - x)
    while x < 16:
        total, x = total + 1 / (x * x), x + 1
    z = 1 / (x * x)
    z *= 1.0 / 6 - z * (1.0 / 30 - z * (1.0 / 42 - z * (1.0 / 30 - z * (5.0 / 66 - z * (691.0 / 2730)))))
    return total + (1 + 0.5 / x + z) / x


cdef inline real trigamma(real x) noexcept nogil:  # cost 200
    return <real>_trigamma(x)


cdef inline real erfinv(real x) noexcept nogil:  # cost 600
    """Winitzki's estimate, good to 0.2%, and then Halley's method, which triples the digits with each step."""
    cdef double target = fabs(x), logarithm, middle, root, step
    cdef int _
    if not target < 1:
        return <real>(copysign(INFINITY, x) if target == 1 else NAN)
    logarithm = math.log1p(-target * target)
    middle = 2 / (M_PI * 0.147) + logarithm / 2
    root = sqrt(-logarithm / 0.147 / (sqrt(middle * middle - logarithm / 0.147) + middle))
    for _ in range(2 if real is float else 3):
        step = math.erf(root) - target if target < 0.5 else (1 - target) - math.erfc(root)
        step /= M_2_SQRTPI * math.exp(-root * root)
        root -= step / (1 + root * step)
    return <real>copysign(root, x)


# Each of the next four gives -(d cdf / d alpha) / pdf / (1 - x) of the Beta distribution, in one region.
# Their lengths and borders are TH's, since its results carry the error of these approximations.

cdef inline double _beta_gradient_near_zero(double x, double alpha, double beta) noexcept nogil:
    """Differentiates the power series of the incomplete beta function term by term."""
    cdef double shared = _digamma(alpha) - _digamma(alpha + beta) - log(x), binomial = 1, total = 0
    cdef int k
    for k in range(11):
        total += binomial * (shared + 1 / (alpha + k)) / (alpha + k)
        binomial *= (k + 1 - beta) * x / (k + 1)
    total *= x * pow(1 - x, -beta)
    return 0 if isnan(total) else total


cdef inline double _beta_gradient_near_one(double x, double alpha, double beta) noexcept nogil:
    """The same series in 1 - x, where the two parameters change places."""
    cdef double shared = _digamma(alpha + beta) - _digamma(alpha), binomial = 1, slope = 0, total = 0, step
    cdef int k
    for k in range(9):
        total += (slope + shared * binomial) / (beta + k)
        step = (x - 1) / (k + 1)
        binomial, slope = step * binomial * (alpha - k - 1), step * (slope * (alpha - k - 1) + binomial)
    total *= pow(x, 1 - alpha)
    return 0 if isnan(total) else total


cdef inline double _stirling_factor(double x) noexcept nogil:
    return 1 + (1 + 1 / (24 * x)) / (12 * x)


cdef inline double _beta_gradient_at_saddle(double x, double a, double b) noexcept nogil:
    """Rice's saddle-point expansion, for large parameters. It is singular at the mean, where a polynomial serves."""
    cdef double total = a + b, gap = total * x - a, width = sqrt(2 * a * b / total), terms, tilt
    if fabs(gap) <= 0.1 * sqrt(a * b / (total + 1)):
        terms = a * 8 * (1 - x) * (135 * b - 11) + b * (453 + 1620 * b * (1 - x) - 455 * x)
        terms = a * terms + b * b * 3 * (59 + 180 * b - 90 * x)
        terms = a * terms + b * b * b * (43 + 20 * (16 + 27 * b) * x)
        terms = a * terms + b * b * b * b * 47 * x
        terms *= (1 + 12 * a) * (1 + 12 * b) / (1 + 12 * total)
        return terms / (12960 * (1 - x) * a * (a * b * total) * (a * b * total))
    tilt = log(a / (total * x))
    terms = 2 * width / gap - copysign(pow(a * tilt + b * log(b / (total * (1 - x))), -1.5), gap)
    terms = terms * tilt / 2 - (a * (2 * a + b) * (1 - x) + b * b * x) * b / (width * total * total * gap * gap)
    return -x / width * terms * _stirling_factor(a) * _stirling_factor(b) / _stirling_factor(total)


cdef inline double _fitted_polynomial(int which, double u, double v, double w) noexcept nogil:
    cdef double in_u = 0, in_v, in_w
    cdef int i, j, k
    for i in range(2, -1, -1):
        in_v = 0
        for j in range(2, -1, -1):
            in_w = 0
            for k in range(3, -1, -1):
                in_w = in_w * w + BETA_FIT[which][i][j][k]
            in_v = in_v * v + in_w
        in_u = in_u * u + in_v
    return in_u


cdef inline double _beta_gradient_fitted(double x, double alpha, double beta) noexcept nogil:
    cdef double u = log(x), v = log(alpha) - u, w = log(alpha + beta) - v
    cdef double correction = _fitted_polynomial(0, u, v, w) / _fitted_polynomial(1, u, v, w)
    return correction * x * (_digamma(alpha + beta) - _digamma(alpha)) / beta


cdef inline real dirichlet_gradient(real x, real y, real z) noexcept nogil:  # cost 1000
    """x is the sample, y its concentration, and z the sum of all concentrations."""
    cdef real beta = z - y, spread = z * x * (<real>1 - x)
    if x <= 0.5 and spread < 2.5:
        return <real>_beta_gradient_near_zero(x, y, beta)
    if x >= 0.5 and spread < 0.75:
        return <real>_beta_gradient_near_one(x, y, beta)
    if y > 6 and beta > 6:
        return <real>_beta_gradient_at_saddle(x, y, beta)
    return <real>_beta_gradient_fitted(x, y, beta)
