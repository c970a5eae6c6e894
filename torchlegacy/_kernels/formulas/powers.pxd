"""Roots and powers."""

from libc cimport math
from libc.stdint cimport int64_t

from torchlegacy._kernels.elements cimport number, real, truncate_32, truncate_64
from torchlegacy._kernels.vector_powers cimport real_power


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


cdef inline number power(number x, number y) noexcept nogil:  # cost 20
    if number is float or number is double:
        return real_power(x, y)
    elif number is int64_t:
        return truncate_64(math.pow(x, y))
    else:
        return <number>truncate_32(math.pow(x, y))


cdef inline real power_by_value(real x, real exponent) noexcept nogil:  # cost 20
    return power(x, exponent)


cdef inline real power_of_value(real x, real base) noexcept nogil:  # cost 20
    return power(base, x)
