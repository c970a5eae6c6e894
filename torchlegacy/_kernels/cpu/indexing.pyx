"""Reads and writes a tensor, the table, at the positions that a LongTensor names along one dimension.

The index is a vector that names whole slices, or else names a position for each element of the dense operand.
"""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from torchlegacy._kernels.cpu.runs cimport CHUNK, Cursor, Strided, limit, merge_dims, sort_dims, take
from torchlegacy._kernels.cpu.scanning cimport start_scan
from torchlegacy._kernels.elements cimport DOUBLE, FLOAT, LONG, Cell, store_number
from torchlegacy._kernels.layout cimport Layout, offset_of, overlaps_itself
from torchlegacy._kernels.operands cimport Operand, operand
from torchlegacy._kernels.tensor cimport TensorBase
from torchlegacy._kernels.threads cimport run_ranges, threads_for

from torchlegacy._base.errors import TorchValueError

ctypedef fused item:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double

# The operands share one shape. The table's stride along the indexed dimension is 0, since the index moves it there.
cdef enum:
    DENSE, TABLE, INDEX, TABLE_ORDER

cdef enum Action:
    READ, WRITE, ADD

cdef enum:
    LOOKUP_COST = 6
    SHORTEST_PART = 64  # of a row that threads share
    MEMCPY_BYTES = 32

cdef struct Job:
    Strided arrays[4]
    Action action
    int code, split_dim
    Py_ssize_t parts, table_stride
    uint64_t base, last


cdef inline Py_ssize_t position(int64_t index, uint64_t base, uint64_t last) noexcept nogil:
    # The indices have been checked, but another thread could change them.
    return min(<uint64_t>index - base, last)


cdef inline void act(Action action, item* dense, item* table) noexcept nogil:
    if action == READ:
        dense[0] = table[0]
    elif action == WRITE:
        table[0] = dense[0]
    else:
        table[0] += dense[0]


cdef inline void do_row(Action action, Job* job, item* dense, item* table, int64_t* index, Py_ssize_t n,
                        Py_ssize_t dense_step, Py_ssize_t table_step, Py_ssize_t index_step) noexcept nogil:
    cdef Py_ssize_t i, stride = job.table_stride
    cdef uint64_t base = job.base, last = job.last
    cdef item value
    if index_step:
        for i in range(n):
            act(action, dense + i * dense_step,
                table + i * table_step + position(index[i * index_step], base, last) * stride)
        return
    table += position(index[0], base, last) * stride
    if table_step == 1 and dense_step == 1 and action == ADD:
        for i in range(n):
            table[i] += dense[i]
    elif table_step == 1 and dense_step == 1 and n * sizeof(item) >= MEMCPY_BYTES:
        memcpy(dense if action == READ else table, table if action == READ else dense, n * sizeof(item))
    elif table_step == 1 and dense_step == 0 and action == WRITE:
        value = dense[0]
        for i in range(n):
            table[i] = value
    else:
        for i in range(n):
            act(action, dense + i * dense_step, table + i * table_step)


cdef void do_plane(Job* job, item* dense, char* table, char* index, Layout* shape) noexcept nogil:
    """Does the two innermost dimensions, so that short rows cost no calls."""
    cdef int k, inner = shape.ndim - 1
    cdef Py_ssize_t n = shape.size[inner]
    cdef Py_ssize_t steps[3]
    cdef Py_ssize_t downs[3]
    cdef item* entries = <item*>table
    cdef int64_t* indices = <int64_t*>index
    for k in range(3):
        steps[k], downs[k] = job.arrays[k].layout.stride[inner], job.arrays[k].layout.stride[max(inner - 1, 0)]
    for _ in range(shape.size[inner - 1] if inner else 1):
        # A constant action gives each its own loops. Floats come here only to be added.
        if item is float or item is double or job.action == ADD:
            do_row(ADD, job, dense, entries, indices, n, steps[0], steps[1], steps[2])
        elif job.action == READ:
            do_row(READ, job, dense, entries, indices, n, steps[0], steps[1], steps[2])
        else:
            do_row(WRITE, job, dense, entries, indices, n, steps[0], steps[1], steps[2])
        dense, entries, indices = dense + downs[0], entries + downs[1], indices + downs[2]


cdef void do_parts(void* shared, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>shared
    cdef Layout layouts[3]
    cdef char* at[3]
    cdef int k, dim = job.split_dim, outer = job.arrays[0].layout.ndim - 2
    cdef Py_ssize_t plane, planes = 1, size = job.arrays[0].layout.size[dim], itemsize = job.arrays[0].itemsize
    cdef Py_ssize_t first = size // job.parts * start + min(start, size % job.parts)
    for k in range(3):
        layouts[k] = job.arrays[k].layout
        layouts[k].size[dim] = size // job.parts * stop + min(stop, size % job.parts) - first
    for k in range(outer):
        planes *= layouts[0].size[k]
    for plane in range(planes):
        for k in range(3):
            at[k] = job.arrays[k].data + job.arrays[k].itemsize * (
                first * layouts[k].stride[dim] + offset_of(&layouts[k], outer, plane)
            )
        if job.action == ADD and job.code == FLOAT:
            do_plane(job, <float*>at[0], at[1], at[2], layouts)
        elif job.action == ADD and job.code == DOUBLE:
            do_plane(job, <double*>at[0], at[1], at[2], layouts)
        elif itemsize == 4:
            do_plane(job, <uint32_t*>at[0], at[1], at[2], layouts)
        elif itemsize == 8:
            do_plane(job, <uint64_t*>at[0], at[1], at[2], layouts)
        elif itemsize == 2:
            do_plane(job, <uint16_t*>at[0], at[1], at[2], layouts)
        else:
            do_plane(job, <uint8_t*>at[0], at[1], at[2], layouts)


cdef void plan_parts(Job* job, int threads) noexcept:
    """Threads never divide the indexed dimension of a table that they write, so repeated indices keep their order."""
    cdef Layout* table = &job.arrays[<int>TABLE].layout
    cdef Py_ssize_t pieces, most = 1
    cdef int dim
    job.split_dim = 0
    for dim in range(table.ndim):
        pieces = table.size[dim] // SHORTEST_PART if dim == table.ndim - 1 else table.size[dim]
        if pieces > most and most < 4 * threads and (job.action == READ or table.stride[dim]):
            job.split_dim, most = dim, pieces
    job.parts = min(most, <Py_ssize_t>threads)


cdef int run(Action action, Operand table, int dim, Operand index, int64_t base, Operand dense, Cell* value) except -1:
    """Takes the dense elements from `value` if there is no such operand."""
    cdef Job job
    cdef Layout shape = table.layout
    cdef bint whole_slices = index.layout.ndim == 1, fits = index.code == LONG and 0 <= dim < shape.ndim
    cdef int k
    cdef double work = 1
    fits &= whole_slices or index.layout.ndim == shape.ndim
    fits &= dense is None or (dense.code == table.code and dense.layout.ndim == shape.ndim)
    if fits:
        shape.size[dim] = index.layout.size[0 if whole_slices else dim]
    for k in range(4):
        job.arrays[k].layout = shape
    for k in range(shape.ndim if fits else 0):
        fits &= (whole_slices or index.layout.size[k] == shape.size[k])
        fits &= dense is None or dense.layout.size[k] >= shape.size[k]
        job.arrays[<int>DENSE].layout.stride[k] = 0 if dense is None else dense.layout.stride[k]
        job.arrays[<int>TABLE].layout.stride[k] *= k != dim
        job.arrays[<int>INDEX].layout.stride[k] = index.layout.stride[0] * (k == dim) if whole_slices else (
            index.layout.stride[k]
        )
        work *= shape.size[k]
    if not fits:
        raise TorchValueError("the tensors do not fit the index")
    job.arrays[0].data, job.arrays[0].itemsize = <char*>value if dense is None else dense.data, table.itemsize
    job.arrays[1].data, job.arrays[1].itemsize = table.data, table.itemsize
    job.arrays[2].data, job.arrays[2].itemsize = index.data, index.itemsize
    job.action, job.code, job.base = action, table.code, base
    job.table_stride, job.last = table.layout.stride[dim], table.layout.size[dim] - 1
    cdef Operand written = dense if action == READ else table
    cdef bint in_order = not written.contiguous and overlaps_itself(&written.layout)
    if not in_order:
        sort_dims(job.arrays, 4, DENSE if action == READ else TABLE_ORDER)
    merge_dims(job.arrays, 3)
    if job.arrays[<int>INDEX].layout.stride[job.arrays[0].layout.ndim - 1]:
        work *= <int>LOOKUP_COST
    plan_parts(&job, 1 if in_order else threads_for(work))
    return run_ranges(do_parts, &job, job.parts, work / job.parts)


def read(TensorBase result, TensorBase table, int dim, TensorBase index, int64_t base):
    run(READ, operand(table), dim, operand(index), base, operand(result), NULL)


def write(TensorBase table, int dim, TensorBase index, int64_t base, TensorBase source, bint adds):
    run(ADD if adds else WRITE, operand(table), dim, operand(index), base, operand(source), NULL)


def fill(TensorBase table not None, int dim, TensorBase index, int64_t base, value):
    cdef Cell cell
    store_number(table.kind.code, &cell, value)
    run(WRITE, operand(table), dim, operand(index), base, None, &cell)


def stray_index(TensorBase index, int64_t base, uint64_t size):
    """The first index that names none of `size` positions, or None."""
    cdef Operand x = operand(index)
    cdef int64_t buffer[<int>CHUNK]
    cdef int64_t* indices
    cdef Strided array
    cdef Cursor cursor
    cdef uint64_t strays = 0
    cdef Py_ssize_t i, n, left = x.count if x.code == LONG else 0
    start_scan(&cursor, &array, x)
    while left:
        n = limit(&cursor, left)
        indices = <int64_t*>take(&cursor, n, <char*>buffer)
        # The top bit is set by a position below 0 or above the last, without a 64-bit comparison.
        for i in range(n):
            strays |= <uint64_t>(indices[i] - base) | (size - 1 - <uint64_t>(indices[i] - base))
        for i in range(n if strays >> 63 else 0):
            if <uint64_t>(indices[i] - base) >= size:
                return indices[i]
        left -= n
    return None
