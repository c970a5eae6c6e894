"""Exponentials, logarithms and trigonometry."""

from libc cimport math

from torchlegacy._kernels cimport vector_maths
from torchlegacy._kernels.elements cimport real


cdef inline real exp(real x) noexcept nogil:  # cost 4
    return vector_maths.exp(x)


cdef inline real log(real x) noexcept nogil:  # cost 4
    return vector_maths.log(x)


cdef inline real log1p(real x) noexcept nogil:  # cost 4
    return vector_maths.log1p(x)


cdef inline real sigmoid(real x) noexcept nogil:  # cost 4
    return vector_maths.sigmoid(x)


cdef inline real tanh(real x) noexcept nogil:  # cost 4
    return vector_maths.tanh(x)


cdef inline real sinh(real x) noexcept nogil:  # cost 4
    return vector_maths.sinh(x)


cdef inline real cosh(real x) noexcept nogil:  # cost 4
    return vector_maths.cosh(x)


cdef inline real sin(real x) noexcept nogil:  # cost 50
    return math.sinf(x) if real is float else math.sin(x)


cdef inline real cos(real x) noexcept nogil:  # cost 50
    return math.cosf(x) if real is float else math.cos(x)


cdef inline real tan(real x) noexcept nogil:  # cost 50
    return math.tanf(x) if real is float else math.tan(x)


cdef inline real asin(real x) noexcept nogil:  # cost 50
    return math.asinf(x) if real is float else math.asin(x)


cdef inline real acos(real x) noexcept nogil:  # cost 50
    return math.acosf(x) if real is float else math.acos(x)


cdef inline real atan(real x) noexcept nogil:  # cost 50
    return math.atanf(x) if real is float else math.atan(x)


cdef inline real atan2(real x, real y) noexcept nogil:  # cost 100
    return math.atan2f(x, y) if real is float else math.atan2(x, y)
