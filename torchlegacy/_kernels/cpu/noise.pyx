"""The random factors of dropout and of RReLU, drawn in row-major order from the one stream."""

from libc.stdint cimport uint32_t

from torchlegacy._kernels.cpu.walk cimport Loop, walk
from torchlegacy._kernels.elements cimport DOUBLE, FLOAT, real
from torchlegacy._kernels.operands cimport operand
from torchlegacy._kernels.tensor cimport TensorBase
from torchlegacy._kernels.twister cimport Stream, Twister, chosen, fill_uniform, take_words, tempered

from torchlegacy._base.errors import TorchTypeError

cdef enum:
    BLOCK = 1024
    COST = 4

cdef struct Noise:
    Stream* stream
    bint is_float
    uint32_t last_kept
    double low, high  # the range of slopes; a mask's factor is `high`


cdef inline void draw_mask(Noise* job, real* out, Py_ssize_t count) noexcept nogil:
    cdef uint32_t* words
    cdef uint32_t last_kept = job.last_kept
    cdef real factor = <real>job.high
    cdef Py_ssize_t i, n
    while count:
        n = take_words(job.stream, count, &words)
        for i in range(n):
            out[i] = factor if tempered(words[i]) <= last_kept else 0
        out += n
        count -= n


cdef inline void draw_slopes(Noise* job, real* out, real* x, Py_ssize_t count) noexcept nogil:
    cdef double slopes[<int>BLOCK + 1]
    cdef real choice[2]
    cdef Py_ssize_t i, n
    cdef int used
    cdef bint takes_one
    choice[0] = 1
    while count:
        n, used = min(count, <Py_ssize_t>BLOCK), 0
        for i in range(n):
            used += x[i] <= 0
        fill_uniform(job.stream, slopes, used, job.low, job.high)
        slopes[used], used = 0, 0
        # Signs are as good as random, so a branch would be mispredicted half of the time.
        for i in range(n):
            takes_one, choice[1] = x[i] <= 0, <real>slopes[used]
            out[i] = choice[takes_one]
            used += takes_one
        out, x, count = out + n, x + n, count - n


cdef void mask_run(Py_ssize_t n, char** runs, void* job) noexcept nogil:
    if (<Noise*>job).is_float:
        draw_mask(<Noise*>job, <float*>runs[0], n)
    else:
        draw_mask(<Noise*>job, <double*>runs[0], n)


cdef void slope_run(Py_ssize_t n, char** runs, void* job) noexcept nogil:
    if (<Noise*>job).is_float:
        draw_slopes(<Noise*>job, <float*>runs[0], <float*>runs[1], n)
    else:
        draw_slopes(<Noise*>job, <double*>runs[0], <double*>runs[1], n)


cdef int draw(Loop loop, Noise* job, list tensors, generator) except -1:
    cdef TensorBase result = tensors[0], x
    for x in tensors:
        if x.kind.code not in (FLOAT, DOUBLE) or x.kind is not result.kind or x.count != result.count:
            raise TorchTypeError("expected Float or Double tensors of one type and size")
    cdef list operands = [operand(x) for x in tensors]
    cdef Twister owner = chosen(generator)
    job.is_float, job.stream = result.kind.code == FLOAT, owner.acquire()
    try:
        return walk(loop, job, operands, <int>COST, True)
    finally:
        owner.release()


def mask(TensorBase result not None, generator, double chance, double factor):
    """Sets each element to the factor with this chance, and else to 0. The draws are those of `bernoulli`."""
    cdef Noise job = Noise(NULL, False, <uint32_t>min(chance * 4294967296.0, 4294967295.0), 0, factor)
    draw(mask_run, &job, [result], generator)


def slopes(TensorBase result not None, TensorBase x not None, generator, double low, double high):
    """A uniform draw wherever x is at most 0, and 1 elsewhere."""
    cdef Noise job = Noise(NULL, False, 0, low, high)
    draw(slope_run, &job, [result, x], generator)
