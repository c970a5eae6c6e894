"""The terms of the sums that layers and criteria take."""

from torchlegacy._kernels.elements cimport real


cdef inline real sum_of_slope_gradients(real x, real y) noexcept nogil:
    return x * y if x <= 0 else 0
