"""Filling, and conversion to each element type."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t

from torchlegacy._kernels.elements cimport element, half, narrow_to_half, truncate_32, truncate_64, widen_half


cdef inline element fill(element value) noexcept nogil:
    return value


cdef inline int32_t to_int(element x) noexcept nogil:
    if element is half:
        return truncate_32(widen_half(x))
    elif element is float or element is double:
        return truncate_32(x)
    else:
        return <int32_t>x


cdef inline uint8_t to_byte(element x) noexcept nogil:
    return <uint8_t>to_int(x)


cdef inline int8_t to_char(element x) noexcept nogil:
    return <int8_t>to_int(x)


cdef inline int16_t to_short(element x) noexcept nogil:
    return <int16_t>to_int(x)


cdef inline int64_t to_long(element x) noexcept nogil:
    if element is half:
        return truncate_64(widen_half(x))
    elif element is float or element is double:
        return truncate_64(x)
    else:
        return x


cdef inline float to_float(element x) noexcept nogil:
    if element is half:
        return widen_half(x)
    else:
        return <float>x


cdef inline double to_double(element x) noexcept nogil:
    if element is half:
        return widen_half(x)
    else:
        return <double>x


cdef inline half to_half(element x) noexcept nogil:
    if element is half:
        return x
    else:
        return narrow_to_half(<float>x)
