from torchlegacy._kernels.cpu.convolving cimport Convolution, Pass


cdef int convolve_by_gemm(Convolution* c, Pass which) except -1
