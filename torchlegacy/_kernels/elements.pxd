from libc.stdint cimport (
    INT32_MIN,
    INT64_MIN,
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)


cdef extern from "elements.h" nogil:
    uint32_t float_bits "tl_float_bits"(float)
    float bits_float "tl_bits_float"(uint32_t)
    uint64_t double_bits "tl_double_bits"(double)
    double bits_double "tl_bits_double"(uint64_t)
    float muladd_float "tl_muladd_float"(float, float, float)
    double muladd_double "tl_muladd_double"(double, double, double)
    bint multiply_overflows "__builtin_mul_overflow"(Py_ssize_t, Py_ssize_t, Py_ssize_t*)
    bint add_overflows "__builtin_add_overflow"(Py_ssize_t, Py_ssize_t, Py_ssize_t*)
    enum: VECTOR_BYTES "TL_VECTOR_BYTES"

cdef enum:
    BYTE, CHAR, SHORT, INT, LONG, FLOAT, DOUBLE, HALF, CODE_COUNT

ctypedef uint16_t half

ctypedef fused integer:
    uint8_t
    int8_t
    int16_t
    int32_t
    int64_t

ctypedef fused real:
    float
    double

ctypedef fused number:
    uint8_t
    int8_t
    int16_t
    int32_t
    int64_t
    float
    double

ctypedef fused element:
    uint8_t
    int8_t
    int16_t
    int32_t
    int64_t
    float
    double
    half

# For kernels that only move elements: one type for each size.
ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

# Room for one element of any type, which starts at the cell's first byte.
cdef union Cell:
    int64_t whole
    double fraction


cdef class Kind:
    cdef readonly str name
    cdef readonly int code
    cdef readonly Py_ssize_t itemsize
    cdef readonly bint floating
    cdef readonly str format
    cdef readonly str label  # how the names of its classes begin: Float, Cuda, CudaLong
    cdef readonly bint is_cuda
    cdef readonly object kernels
    cdef readonly object memory  # a DeviceMemory, or None where the host can address the elements
    cdef readonly Kind host
    cdef public tuple family  # the kinds of the same device, by code
    cdef public object generator  # the default source of random numbers, or None for the back end's own
    cdef public type tensor_type, storage_type


cpdef bint is_number(value) except -1
cpdef object as_number(value)
cdef Py_ssize_t as_integer(value) except? -1
cdef int store_number(int code, void* address, value) except -1
cdef object load_number(int code, void* address)


cdef inline real muladd(real a, real b, real c) noexcept nogil:
    if real is float:
        return muladd_float(a, b, c)
    else:
        return muladd_double(a, b, c)


# C leaves a cast out of range undefined. These two give what Torch7 got on x86, on every processor.
cdef inline int32_t truncate_32(real x) noexcept nogil:
    return <int32_t>x if (x >= <real>-2147483648.0) & (x < <real>2147483648.0) else INT32_MIN


cdef inline int64_t truncate_64(real x) noexcept nogil:
    return <int64_t>x if (x >= <real>-9223372036854775808.0) & (x < <real>9223372036854775808.0) else INT64_MIN


cdef inline float widen_half(half x) noexcept nogil:
    cdef uint32_t magnitude = (<uint32_t>x & 0x7fffU) << 13
    # Multiplying by 2**112 moves the exponent to float's bias, and normalises a subnormal on the way.
    cdef uint32_t scaled = float_bits(bits_float(magnitude) * bits_float(0x77800000U))
    return bits_float((magnitude | 0x7f800000U if magnitude >= 0x0f800000U else scaled) | (<uint32_t>x & 0x8000U) << 16)


cdef inline half narrow_to_half(float x) noexcept nogil:
    """Rounds to the nearest, and ties to even."""
    cdef uint32_t magnitude = float_bits(x) & 0x7fffffffU
    # The last place of 0.5 is 2**-24, the spacing of subnormal halves, so the addition does the rounding.
    cdef uint32_t subnormal = float_bits(bits_float(magnitude) + <float>0.5) - 0x3f000000U
    cdef uint32_t rounded = (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13 & 1U)) >> 13
    rounded = subnormal if magnitude < 0x38800000U else rounded
    rounded = 0x7c00U if magnitude >= 0x47800000U else rounded
    return <half>(0x7fffU if magnitude > 0x7f800000U else rounded | (float_bits(x) >> 16 & 0x8000U))


cdef inline void store_whole(int code, void* address, int64_t value) noexcept nogil:
    """Stores into an integer type, wrapping."""
    if code == LONG:
        (<int64_t*>address)[0] = value
    elif code == INT:
        (<int32_t*>address)[0] = <int32_t>value
    elif code == SHORT:
        (<int16_t*>address)[0] = <int16_t>value
    else:
        (<uint8_t*>address)[0] = <uint8_t>value


cdef inline void store_double(int code, void* address, double value) noexcept nogil:
    if code == DOUBLE:
        (<double*>address)[0] = value
    elif code == FLOAT:
        (<float*>address)[0] = <float>value
    elif code == HALF:
        (<half*>address)[0] = narrow_to_half(<float>value)
    else:
        store_whole(code, address, truncate_64(value) if code == LONG else truncate_32(value))
