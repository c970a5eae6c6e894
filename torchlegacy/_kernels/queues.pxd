from torchlegacy._kernels.tensor cimport TensorBase


cdef class Queue:
    cdef int map(self, str formula, tuple arguments) except -1
    cdef bint multiply_add(
        self, TensorBase result, TensorBase addend, double alpha, TensorBase left, TensorBase right
    ) except -1
    cdef bint add_rows(self, TensorBase result, double scale, TensorBase x) except -1
    cdef int flush(self) except -1
