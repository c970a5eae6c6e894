from torchlegacy._kernels.cpu.runs cimport Cursor, Strided, describe, merge_dims, seek
from torchlegacy._kernels.operands cimport Operand


cdef inline void flatten(Strided* array, Operand x) noexcept:
    """Describes an operand for a cursor, in row-major order with the longest runs."""
    describe(array, x)
    merge_dims(array, 1)


cdef inline void start_scan(Cursor* cursor, Strided* array, Operand x) noexcept:
    """Puts the cursor on the first element."""
    flatten(array, x)
    seek(cursor, array, 0)
