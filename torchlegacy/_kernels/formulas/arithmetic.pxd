"""Arithmetic in the tensor's own type: integers wrap."""

from torchlegacy._kernels.elements cimport number, real
from torchlegacy._kernels.vector_maths cimport magnitude


cdef inline number add_value(number x, number value) noexcept nogil:
    return x + value


cdef inline number add(number x, number y) noexcept nogil:
    return x + y


cdef inline number add_scaled(number x, number y, number scale) noexcept nogil:
    return x + scale * y


cdef inline number subtract_value(number x, number value) noexcept nogil:
    return x - value


cdef inline number subtract_from_value(number x, number value) noexcept nogil:
    return value - x


cdef inline number subtract(number x, number y) noexcept nogil:
    return x - y


cdef inline number subtract_scaled(number x, number y, number scale) noexcept nogil:
    return x - scale * y


cdef inline number multiply_by_value(number x, number value) noexcept nogil:
    return x * value


cdef inline number multiply(number x, number y) noexcept nogil:
    return x * y


cdef inline number add_product(number x, number y, number z, number scale) noexcept nogil:
    return x + scale * y * z


cdef inline real interpolate(real x, real y, real weight) noexcept nogil:
    return x + weight * (y - x)


cdef inline number negate(number x) noexcept nogil:
    return -x


cdef inline number absolute(number x) noexcept nogil:
    if number is float or number is double:
        return magnitude(x)
    else:
        return -x if x < 0 else x


cdef inline number sign(number x) noexcept nogil:
    return <number>1 if x > 0 else <number>-1 if x < 0 else <number>0
