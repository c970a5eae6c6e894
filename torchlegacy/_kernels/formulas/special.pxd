"""The gamma family, the inverse error function and the Dirichlet gradient. All are computed in double."""

from libc cimport math
from libc.math cimport INFINITY, M_2_SQRTPI, M_PI, NAN, copysign, fabs, isnan, log, pow, rint, sqrt

from torchlegacy._kernels.elements cimport real


cdef extern from *:
    """
    /* The fit that defines dirichlet_grad (Jankowiak and Obermeyer, 2018): a numerator and a denominator, each by
       powers of log(x), log(alpha / x) and log(total x / alpha). */
    static const double tl_beta_fit[2][3][3][4] = {
        {{{1.003668233, -0.01061107488, -0.0657888334, 0.01201642863},
          {0.6336835991, -0.3557432599, 0.05486251648, -0.001465281033},
          {-0.03276231906, 0.004474107445, 0.002429354597, -0.0001557569013}},
         {{0.221950385, -0.3187676331, 0.01799915743, 0.01074823814},
          {-0.2951249643, 0.06219954479, 0.01535556598, 0.001550077057},
          {0.02155310298, 0.004170831599, 0.001292462449, 6.976601077e-05}},
         {{-0.05980841433, 0.008441916499, 0.01085618172, 0.002319392565},
          {0.02911413504, 0.01400243777, -0.002721828457, 0.000751041181},
          {0.005900514878, -0.001936558688, -9.495446725e-06, 5.385558597e-05}}},
        {{{1, -0.02924021934, -0.04438342661, 0.007285809825},
          {0.6357567472, -0.3473456711, 0.05454656494, -0.002407477521},
          {-0.03301322327, 0.004845219414, 0.00231480583, -0.0002307248149}},
         {{0.5925320577, -0.1757678135, 0.01505928619, 0.000564515273},
          {0.1014815858, -0.06589186703, 0.01272886114, -0.0007316646956},
          {-0.007258481865, 0.001096195486, 0.0003934994223, -4.12701925e-05}},
         {{0.06469649321, -0.0236701437, 0.002902096474, -5.896963079e-05},
          {0.001925008108, -0.002869809258, 0.0008000589141, -6.063713228e-05},
          {-0.0003477407336, 6.959756487e-05, 1.097287507e-05, -1.650964693e-06}}},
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
