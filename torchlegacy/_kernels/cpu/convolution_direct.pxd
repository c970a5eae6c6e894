from torchlegacy._kernels.cpu.convolving cimport Convolution, Pass


cdef int convolve_directly(Convolution* c, Pass which) except -1
