from torchlegacy._kernels.queues cimport Queue

cdef enum Method:
    OUTPUT, GRAD_INPUT, GRAD_PARAMETERS, OTHER


cdef class Pass:
    cdef Queue queue

    cdef object call(self, module, str name, Method method, input, gradient, scale)
    cdef bint add(self, total, list terms) except -1
    cdef int flush(self) except -1
    cdef int map(self, str formula, tuple arguments) except -1
    cdef Queue opened(self)


cdef bint accumulates(module) except -1
