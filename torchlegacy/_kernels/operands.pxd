from torchlegacy._kernels.elements cimport Kind
from torchlegacy._kernels.layout cimport Layout
from torchlegacy._kernels.storage cimport Block
from torchlegacy._kernels.tensor cimport TensorBase


cdef class Operand:
    cdef char* data
    cdef Layout layout
    cdef Py_ssize_t count, itemsize
    cdef int code
    cdef bint contiguous
    cdef Kind kind
    cdef Block block


cdef class MapKernel:
    cdef readonly int n_inputs, n_scalars
    cdef readonly int result_code  # or -1 where the result has the inputs' type

    cdef bint exists_for(self, Kind kind) noexcept
    cdef int run(self, tuple arguments) except -1


cdef Operand operand(TensorBase x)
cdef Operand located(TensorBase x)
cdef Operand dense_operand(TensorBase x, int code, Py_ssize_t count)
cdef bint share_memory(Operand a, Operand b) noexcept
cdef bint same_elements(Operand a, Operand b) noexcept
