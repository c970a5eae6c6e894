"""Arithmetic in the tensor's own type: integers wrap."""

from torchlegacy._kernels.elements cimport number


cdef inline number add_value(number x, number value) noexcept nogil:
    return x + value


cdef inline number add_scaled(number x, number y, number scale) noexcept nogil:
    return x + scale * y


cdef inline number multiply_by_value(number x, number value) noexcept nogil:
    return x * value


cdef inline number multiply(number x, number y) noexcept nogil:
    return x * y
