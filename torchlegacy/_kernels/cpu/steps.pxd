"""Cutting a count into steps."""


cdef inline Py_ssize_t divide_up(Py_ssize_t n, Py_ssize_t divisor) noexcept nogil:
    return (n + divisor - 1) // divisor


cdef inline Py_ssize_t even_step(Py_ssize_t n, Py_ssize_t most) noexcept nogil:
    """The step that covers n in as few as steps of `most` do, without a short one at the end."""
    return n if n <= most else divide_up(n, divide_up(n, max(most, 1)))
