from torchlegacy._kernels.cpu.convolving cimport Convolution, Pass


cdef bint winograd_pays(const Convolution* c) noexcept
cdef int convolve_by_winograd(Convolution* c, Pass which) except -1
