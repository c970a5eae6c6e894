"""The components of a cross product."""

from torchlegacy._kernels.elements cimport number


cdef inline number difference_of_products(number x, number y, number z, number w) noexcept nogil:
    return x * y - z * w
