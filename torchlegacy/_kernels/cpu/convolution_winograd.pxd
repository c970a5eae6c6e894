from torchlegacy._kernels.cpu.convolving cimport Convolution, Pass


# Returns 0, having done nothing, where the method does not apply or would not pay.
cdef int convolve_by_winograd(Convolution* c, Pass which) except -1
