"""Transfer functions. In a gradient, x is the layer's input or output, and y the gradient of its output."""

from torchlegacy._kernels.elements cimport real


cdef inline real threshold(real x, real limit, real value) noexcept nogil:
    return x if x > limit else value


# In place, Torch7 tests the other way round, which lets NaN through.
cdef inline real threshold_in_place(real x, real limit, real value) noexcept nogil:
    return value if x <= limit else x


cdef inline real threshold_gradient(real x, real y, real limit) noexcept nogil:
    return y if x > limit else 0


cdef inline real threshold_gradient_in_place(real x, real y, real limit) noexcept nogil:
    return 0 if x <= limit else y


cdef inline real prelu(real x, real y) noexcept nogil:
    return x if x > 0 else y * x


cdef inline real prelu_gradient(real x, real y, real z) noexcept nogil:
    return y if x > 0 else z * y
