"""Softmax and its logarithm along a dimension, forward and backward. Sums are kept in double."""

from libc.math cimport log

from torchlegacy._kernels.cpu.folding cimport AcrossLoop, AlongLoop, Fold
from torchlegacy._kernels.cpu.slices cimport PANEL_WIDTH, SliceKernel, Slices, each_slice, slice_kernel
from torchlegacy._kernels.elements cimport DOUBLE, FLOAT, Cell, real
from torchlegacy._kernels.operands cimport operand
from torchlegacy._kernels.tensor cimport TensorBase
from torchlegacy._kernels.vector_maths cimport exp

from torchlegacy._base.errors import TorchTypeError
from torchlegacy._kernels.cpu import formula

cdef enum:
    # Terms are computed this many at a time, and summed while they are in the first-level cache.
    BLOCK = 1024
    COST = 8

cdef struct Softmax:
    AlongLoop sum
    AlongLoop largest
    AcrossLoop largest_across
    bint logarithm
    bint backward
    bint is_float


cdef inline double fold_run(AlongLoop loop, void* run, Py_ssize_t n) noexcept nogil:
    return loop(n, <char**>&run, 0).fraction


cdef void forward_slice(Softmax* job, real* out, real* x, Py_ssize_t n) noexcept nogil:
    cdef real buffer[BLOCK]
    cdef real* terms
    cdef real largest = <real>fold_run(job.largest, x, n), factor
    cdef double total = 0
    cdef Py_ssize_t i, start = 0, size
    while start < n:
        size, terms = min(n - start, <Py_ssize_t>BLOCK), &buffer[0] if job.logarithm else out + start
        for i in range(size):
            terms[i] = exp(x[start + i] - largest)
        total += fold_run(job.sum, terms, size)
        start += size
    if job.logarithm:
        factor = <real>log(total)
        for i in range(n):
            out[i] = (x[i] - largest) - factor
    else:
        factor = <real>(1 / total)
        for i in range(n):
            out[i] *= factor


cdef void backward_slice(Softmax* job, real* out, real* y, real* gradient, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef real total
    if job.logarithm:
        total = <real>fold_run(job.sum, gradient, n)
        for i in range(n):
            out[i] = gradient[i] - exp(y[i]) * total
    else:
        for i in range(n):
            out[i] = gradient[i] * y[i]
        total = <real>fold_run(job.sum, out, n)
        for i in range(n):
            out[i] = y[i] * (gradient[i] - total)


cdef inline char* row_of(Slices* panel, int k, Py_ssize_t row) noexcept nogil:
    return panel.data[k] + row * panel.step[k]


cdef void forward_panel(Softmax* job, Slices* panel, real* out) noexcept nogil:
    cdef Cell totals[<int>PANEL_WIDTH]
    cdef real largest[<int>PANEL_WIDTH]
    cdef real factors[<int>PANEL_WIDTH]
    cdef real* x
    cdef Py_ssize_t row, k, width = panel.width
    job.largest_across(panel.length[1], width, panel.data[1], panel.step[1], NULL, totals)
    for k in range(width):
        largest[k], totals[k].fraction = <real>totals[k].fraction, 0
    for row in range(panel.length[1]):
        out, x = <real*>row_of(panel, 0, row), <real*>row_of(panel, 1, row)
        for k in range(width):
            out[k] = exp(x[k] - largest[k])
            (<double*>totals)[k] += out[k]
    for k in range(width):
        factors[k] = <real>(log(totals[k].fraction) if job.logarithm else 1 / totals[k].fraction)
    for row in range(panel.length[1]):
        out, x = <real*>row_of(panel, 0, row), <real*>row_of(panel, 1, row)
        for k in range(width):
            out[k] = (x[k] - largest[k]) - factors[k] if job.logarithm else out[k] * factors[k]


cdef void backward_panel(Softmax* job, Slices* panel, real* out) noexcept nogil:
    cdef double totals[<int>PANEL_WIDTH]
    cdef real* y
    cdef real* gradient
    cdef Py_ssize_t row, k, width = panel.width
    cdef bint logarithm = job.logarithm
    for k in range(width):
        totals[k] = 0
    for row in range(panel.length[1]):
        y, gradient = <real*>row_of(panel, 1, row), <real*>row_of(panel, 2, row)
        for k in range(width):
            totals[k] += gradient[k] if logarithm else gradient[k] * y[k]
    for row in range(panel.length[1]):
        out, y, gradient = <real*>row_of(panel, 0, row), <real*>row_of(panel, 1, row), <real*>row_of(panel, 2, row)
        if logarithm:
            for k in range(width):
                out[k] = gradient[k] - exp(y[k]) * <real>totals[k]
        else:
            for k in range(width):
                out[k] = y[k] * (gradient[k] - <real>totals[k])


cdef inline void run_slice(Softmax* job, Slices* slices, real* out) noexcept nogil:
    if job.backward:
        backward_slice(job, out, <real*>slices.data[1], <real*>slices.data[2], slices.length[0])
    else:
        forward_slice(job, out, <real*>slices.data[1], slices.length[0])


cdef inline void run_panel(Softmax* job, Slices* panel, real* out) noexcept nogil:
    if job.backward:
        backward_panel(job, panel, out)
    else:
        forward_panel(job, panel, out)


cdef void along(Slices* slices) noexcept nogil:
    cdef Softmax* job = <Softmax*>slices.options
    if job.is_float:
        run_slice(job, slices, <float*>slices.data[0])
    else:
        run_slice(job, slices, <double*>slices.data[0])


cdef void across(Slices* panel) noexcept nogil:
    cdef Softmax* job = <Softmax*>panel.options
    if job.is_float:
        run_panel(job, panel, <float*>panel.data[0])
    else:
        run_panel(job, panel, <double*>panel.data[0])


cdef int run(list tensors, int dim, bint logarithm) except -1:
    cdef TensorBase result = tensors[0], x
    cdef int code = result.kind.code
    for x in tensors:
        if code not in (FLOAT, DOUBLE) or x.kind is not result.kind or x.count != result.count:
            raise TorchTypeError("expected Float or Double tensors of one type and size")
    cdef Fold total = formula("folds.sum_of_values"), largest = formula("folds.max_of_values")
    cdef Softmax job = Softmax(
        total.along_by_code[code], largest.along_by_code[code], largest.across_by_code[code], logarithm,
        len(tensors) == 3, code == FLOAT,
    )
    cdef SliceKernel kernel = slice_kernel(along, 1, COST, &job)
    kernel.across = across
    return each_slice(&kernel, [operand(x) for x in tensors], dim)


def forward(TensorBase result not None, TensorBase x not None, int dim, bint logarithm):
    run([result, x], dim, logarithm)


def backward(TensorBase result not None, TensorBase output not None, TensorBase gradient not None, int dim,
             bint logarithm):
    run([result, output, gradient], dim, logarithm)
