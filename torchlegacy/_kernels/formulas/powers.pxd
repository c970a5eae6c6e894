"""Roots and powers."""

from libc cimport math
from libc.stdint cimport int64_t

from torchlegacy._kernels.elements cimport VECTOR_BYTES, number, real, truncate_32, truncate_64
from torchlegacy._kernels.vector_maths cimport exp, log, magnitude, with_sign_of


cdef inline real sqrt(real x) noexcept nogil:  # cost 3
    return math.sqrtf(x) if real is float else math.sqrt(x)


cdef inline real rsqrt(real x) noexcept nogil:  # cost 5
    return <real>1 / sqrt(x)


cdef inline real square(real x) noexcept nogil:
    return x * x


cdef inline real cube(real x) noexcept nogil:
    return x * x * x


cdef inline real inverse_square(real x) noexcept nogil:  # cost 2
    return <real>1 / (x * x)


cdef inline float _float_power(float x, float y) noexcept nogil:
    """In double, exp(y log x) has bits to spare: a power that a float can hold comes out exactly."""
    cdef float one = 1, half = y / 2
    cdef float size = <float>exp(y * log(<double>magnitude(x)))
    # What y does to a negative x, as factors: GCC will not vectorise a compound condition with a constant part.
    cdef float parity = -one if magnitude(half - math.truncf(half)) == <float>0.5 else one
    cdef float domain = one if math.truncf(y) == y else <float>math.NAN
    size = one if magnitude(x) == one else size
    size = one if y == 0 else size
    size *= parity if with_sign_of(one, x) < 0 else one
    # Every power of -inf exists, and x - x is NaN there.
    return size * (domain if x + (x - x) < 0 else one)


cdef inline number power(number x, number y) noexcept nogil:  # cost 60
    if number is float:
        # With only two doubles to a vector, libm is quicker.
        return _float_power(x, y) if VECTOR_BYTES > 16 else math.powf(x, y)
    elif number is double:
        return math.pow(x, y)
    elif number is int64_t:
        return truncate_64(math.pow(x, y))
    else:
        return <number>truncate_32(math.pow(x, y))


cdef inline real power_by_value(real x, real exponent) noexcept nogil:  # cost 60
    return power(x, exponent)


cdef inline real power_of_value(real x, real base) noexcept nogil:  # cost 60
    return power(base, x)
