"""What `renorm` does with each slice's norm."""

from torchlegacy._kernels.elements cimport real


cdef inline real shrink_factor(real x, real largest) noexcept nogil:
    return <real>(largest / (x + 1e-7)) if x > largest else 1
