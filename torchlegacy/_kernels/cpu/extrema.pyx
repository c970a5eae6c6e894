"""The largest or smallest element of each slice, and where it first stands. A NaN beats every number."""

from libc.stdint cimport INT32_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t

from torchlegacy._kernels.cpu.folding cimport MAX, AlongLoop, Fold
from torchlegacy._kernels.cpu.slices cimport PANEL_WIDTH, SliceKernel, Slices, each_slice, slice_kernel
from torchlegacy._kernels.elements cimport BYTE, CHAR, FLOAT, HALF, INT, LONG, SHORT, Cell, number
from torchlegacy._kernels.operands cimport operand
from torchlegacy._kernels.tensor cimport TensorBase

from torchlegacy._base.errors import TorchTypeError

cdef enum:
    # The best value is found first, a block at a time, and then looked for in its block, which is still in the cache.
    BLOCK = 4096
    PROBE = 64

cdef struct Search:
    AlongLoop best_of
    bint largest
    int base
    int code


cdef inline bint beats(number value, number best, bint largest) noexcept nogil:
    return (not (value <= best if largest else value >= best)) & (best == best)


cdef inline bint matches(number value, number best) noexcept nogil:
    return (value == best) | (value != value)


cdef inline Py_ssize_t first_match(number* x, Py_ssize_t n, number best) noexcept nogil:
    cdef Py_ssize_t i = 0, k
    cdef uint8_t hits
    while i + PROBE < n:
        hits = 0
        for k in range(PROBE):
            hits |= matches(x[i + k], best)
        if hits:
            break
        i += PROBE
    while i + 1 < n and not matches(x[i], best):
        i += 1
    return i


cdef void search_slice(Slices* slices, number* x) noexcept nogil:
    cdef Search* search = <Search*>slices.options
    cdef Py_ssize_t n = slices.length[2], start = 0, found = 0
    cdef number best = x[0], value
    cdef char* run
    cdef Cell cell
    while start < n:
        run = <char*>(x + start)
        cell = search.best_of(min(n - start, <Py_ssize_t>BLOCK), &run, 0)
        if number is float or number is double:
            value = <number>cell.fraction
        else:
            value = <number>cell.whole
        if beats(value, best, search.largest):
            best, found = value, start
        start += BLOCK
    found += first_match(x + found, n - found, best)
    (<number*>slices.data[0])[0] = x[found]
    (<int64_t*>slices.data[1])[0] = found + search.base


cdef inline void search_rows(
    number* x, Py_ssize_t down, int32_t first, int height, Py_ssize_t width, number* best, int32_t* where, bint largest
) noexcept nogil:
    cdef Py_ssize_t k
    cdef number leader
    cdef int32_t row, below
    cdef bint better
    for k in range(width):
        leader, row = best[k], where[k]
        for below in range(height):
            better = beats(x[k + below * down], leader, largest)
            leader = x[k + below * down] if better else leader
            row = first + below if better else row
        best[k], where[k] = leader, row


cdef void search_panel(Slices* panel, number* x) noexcept nogil:
    cdef Search* search = <Search*>panel.options
    cdef number best[<int>PANEL_WIDTH]
    cdef int32_t where[<int>PANEL_WIDTH]
    cdef Py_ssize_t k, down = panel.step[2] // <Py_ssize_t>sizeof(number), rows = panel.length[2]
    cdef int32_t row = 0
    for k in range(panel.width):
        best[k], where[k] = x[k], 0
    while row < rows:
        # Meeting a row again changes nothing, so the last four may overlap the ones before.
        row = <int32_t>min(<Py_ssize_t>row, rows - 4)
        if search.largest:
            search_rows(x + row * down, down, row, 4, panel.width, best, where, True)
        else:
            search_rows(x + row * down, down, row, 4, panel.width, best, where, False)
        row += 4
    for k in range(panel.width):
        (<number*>panel.data[0])[k] = best[k]
        (<int64_t*>panel.data[1])[k] = where[k] + search.base


cdef inline void search_typed(Slices* slices, number* x) noexcept nogil:
    if slices.width == 1 and slices.step[2] == sizeof(number):
        search_slice(slices, x)
    else:
        search_panel(slices, x)


cdef void search_any(Slices* slices) noexcept nogil:
    cdef int code = (<Search*>slices.options).code
    if code == BYTE:
        search_typed(slices, <uint8_t*>slices.data[2])
    elif code == CHAR:
        search_typed(slices, <int8_t*>slices.data[2])
    elif code == SHORT:
        search_typed(slices, <int16_t*>slices.data[2])
    elif code == INT:
        search_typed(slices, <int32_t*>slices.data[2])
    elif code == LONG:
        search_typed(slices, <int64_t*>slices.data[2])
    elif code == FLOAT:
        search_typed(slices, <float*>slices.data[2])
    else:
        search_typed(slices, <double*>slices.data[2])


def along(Fold fold not None, TensorBase values not None, TensorBase indices not None, TensorBase x not None,
          int dim, int base):
    """`fold` is the maximum or the minimum of the values. Indices count from `base`."""
    if x.kind.code == HALF or values.kind is not x.kind or indices.kind.code != LONG:
        raise TorchTypeError("expected values of the input's type, and a LongTensor for the indices")
    cdef Search search = Search(fold.along_by_code[x.kind.code], fold.combiner == MAX, base, x.kind.code)
    cdef SliceKernel kernel = slice_kernel(search_any, 2, 2, &search)
    if 0 <= dim < x.layout.ndim and 4 <= x.layout.size[dim] < INT32_MAX - 4:
        kernel.across = search_any
    each_slice(&kernel, [operand(values), operand(indices), operand(x)], dim)
