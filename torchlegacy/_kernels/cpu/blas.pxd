from torchlegacy._kernels.cpu.gemm cimport Batch, Product


cdef bint multiply_with_blas(Product* product, Batch* batch) except -1
