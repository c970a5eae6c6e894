"""Rounding to whole numbers."""

from libc cimport math

from torchlegacy._kernels.elements cimport real
from torchlegacy._kernels.vector_maths cimport with_sign_of


cdef inline real floor(real x) noexcept nogil:
    return math.floorf(x) if real is float else math.floor(x)


cdef inline real ceil(real x) noexcept nogil:
    return math.ceilf(x) if real is float else math.ceil(x)


cdef inline real trunc(real x) noexcept nogil:
    return math.truncf(x) if real is float else math.trunc(x)


cdef inline real round(real x) noexcept nogil:
    """Halves go away from zero. Adding 0.5 itself would carry the number just below it up to 1."""
    return trunc(x + with_sign_of(<real>(0.4999999701976776 if real is float else 0.49999999999999994), x))


cdef inline real frac(real x) noexcept nogil:
    return x - trunc(x)
