"""Quotients and remainders. Callers refuse an integer divisor of zero; even so, nothing here can trap."""

from libc.math cimport copysign, fabs, floor, fma, fmod, trunc
from libc.stdint cimport int32_t, int64_t

from torchlegacy._kernels.elements cimport number, real, truncate_32


cdef inline number divide(number x, number y) noexcept nogil:  # cost 3
    if number is float or number is double:
        return x / y
    elif number is int64_t:
        return -x if y == -1 or y == 0 else x // y
    elif number is int32_t:
        # There is no vector division of integers. A float this wide never rounds a quotient up to a whole number.
        return truncate_32(<double>x / <double>y)
    else:
        return <number>truncate_32(<float>x / <float>y)


cdef inline number divide_by_value(number x, number value) noexcept nogil:  # cost 3
    return divide(x, value)


cdef inline number add_quotient(number x, number y, number z, number scale) noexcept nogil:  # cost 3
    if number is float or number is double or number is int64_t:
        return x + divide(<number>(scale * y), z)
    else:
        # As in C, the product of two narrow integers is an int.
        return <number>(x + divide(<int32_t>(scale * y), <int32_t>z))


cdef inline real reciprocal(real x) noexcept nogil:  # cost 2
    return <real>1 / x


cdef inline double _float_remainder(double x, double y) noexcept nogil:
    """fmod, whose long division is needed only where the quotient is too large to be exact."""
    cdef double quotient = trunc(fabs(x / y)), rest
    if not 1 <= quotient < 1e15:
        return x if quotient == 0 else fmod(x, y)
    rest = fma(-quotient, fabs(y), fabs(x))
    return copysign(rest + fabs(y) if rest < 0 else rest, x)


cdef inline number truncated_remainder(number x, number y) noexcept nogil:  # cost 15
    if number is float or number is double:
        return <number>_float_remainder(x, y)
    else:
        return x - divide(x, y) * y


cdef inline number truncated_remainder_by_value(number x, number value) noexcept nogil:  # cost 15
    return truncated_remainder(x, value)


cdef inline number floored_remainder(number x, number y) noexcept nogil:  # cost 5
    cdef number rest
    if number is float or number is double:
        # Torch7 divides in the tensor's type and does the rest in double.
        return <number>(x - y * floor(x / y))
    else:
        rest = truncated_remainder(x, y)
        return rest + y if (rest != 0) & ((rest ^ y) < 0) else rest


cdef inline number floored_remainder_by_value(number x, number value) noexcept nogil:  # cost 5
    return floored_remainder(x, value)
