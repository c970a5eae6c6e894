"""Turns strided memory into contiguous runs, which are all that loops ever see."""

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from torchlegacy._kernels.elements cimport word
from torchlegacy._kernels.layout cimport copy_layout, remove_dim, same_sizes, swap_dims


cdef extern from "cpu/transpose.h" nogil:
    enum: TL_SQUARE_BYTES
    void tl_transpose_4(char*, Py_ssize_t, char*, Py_ssize_t)
    void tl_transpose_8(char*, Py_ssize_t, char*, Py_ssize_t)


cdef inline void copy_words(word* to, Py_ssize_t to_step, char* source, Py_ssize_t step, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef word repeated
    if step == 0 and to_step == sizeof(word):
        repeated = (<word*>source)[0]
        for i in range(n):
            to[i] = repeated
    else:
        for i in range(n):
            (<word*>(<char*>to + i * to_step))[0] = (<word*>(source + i * step))[0]


cdef void copy_line(char* to, Py_ssize_t to_step, char* source, Py_ssize_t step, Py_ssize_t n,
                    Py_ssize_t itemsize) noexcept nogil:
    """Copies n elements. Steps are in bytes."""
    if n > 8 and step == to_step == itemsize:
        memcpy(to, source, n * itemsize)
    elif itemsize == 4:
        copy_words(<uint32_t*>to, to_step, source, step, n)
    elif itemsize == 8:
        copy_words(<uint64_t*>to, to_step, source, step, n)
    elif itemsize == 1:
        copy_words(<uint8_t*>to, to_step, source, step, n)
    else:
        copy_words(<uint16_t*>to, to_step, source, step, n)


cdef void transpose(char* to, Py_ssize_t to_step, char* source, Py_ssize_t step, Py_ssize_t rows, Py_ssize_t columns,
                    Py_ssize_t itemsize) noexcept nogil:
    """Fills `rows` x `columns` elements from a source of `columns` x `rows`. Steps are the bytes between rows."""
    cdef Py_ssize_t side = TL_SQUARE_BYTES // itemsize, row, column = 0
    cdef Py_ssize_t square_rows = rows - rows % side if itemsize >= 4 else 0
    while square_rows and column + side <= columns:
        row = 0
        while row < square_rows:
            if itemsize == 4:
                tl_transpose_4(to + row * to_step + column * 4, to_step, source + column * step + row * 4, step)
            else:
                tl_transpose_8(to + row * to_step + column * 8, to_step, source + column * step + row * 8, step)
            row += side
        column += side
    for column in range(column, columns if square_rows else 0):
        copy_line(to + column * itemsize, to_step, source + column * step, itemsize, square_rows, itemsize)
    for row in range(square_rows, rows):
        copy_line(to + row * to_step, itemsize, source + row * itemsize, step, columns, itemsize)


cdef void merge_dims(Strided* arrays, int count) noexcept nogil:
    """Drops sizes of 1, and joins the neighbouring dimensions that all these arrays of one shape cross evenly."""
    cdef Layout* first = &arrays[0].layout
    cdef Layout* layout
    cdef int dim, k
    for dim in range(first.ndim - 1, -1, -1):
        if first.size[dim] == 1:
            for k in range(count):
                remove_dim(&arrays[k].layout, dim)
    for dim in range(first.ndim - 2, -1, -1):
        for k in range(count):
            layout = &arrays[k].layout
            if layout.stride[dim] != layout.stride[dim + 1] * layout.size[dim + 1]:
                break
        else:
            for k in range(count):
                arrays[k].layout.size[dim + 1] *= arrays[k].layout.size[dim]
                remove_dim(&arrays[k].layout, dim)
    if first.ndim == 0:
        for k in range(count):
            arrays[k].layout.ndim, arrays[k].layout.size[0], arrays[k].layout.stride[0] = 1, 1, 1


cdef void sort_dims(Strided* arrays, int count, int leader) noexcept nogil:
    """Reorders the dimensions of arrays of one shape so that the leader is read in the order of its memory."""
    cdef size_t* stride = <size_t*>arrays[leader].layout.stride
    cdef int placed, dim, k
    for placed in range(1, arrays[leader].layout.ndim):
        dim = placed
        # Subtracting 1 wraps a stride of 0 around, and so sends an expanded dimension outwards.
        while dim > 0 and stride[dim - 1] - 1 < stride[dim] - 1:
            for k in range(count):
                swap_dims(&arrays[k].layout, dim - 1, dim)
            dim -= 1


cdef bint adopt_sizes(Layout* layout, Layout* sizes) noexcept nogil:
    """Splits the dimensions of a layout into these sizes, if that names the same elements in the same order."""
    cdef Layout split
    copy_layout(&split, sizes)
    cdef int dim, own = layout.ndim - 1
    cdef Py_ssize_t covered = 1
    for dim in range(sizes.ndim - 1, -1, -1):
        if covered == layout.size[own] and own > 0:
            own, covered = own - 1, 1
        split.stride[dim] = layout.stride[own] * covered
        covered *= sizes.size[dim]
        if layout.size[own] % covered:
            return False
    copy_layout(layout, &split)
    return True


cdef bint arrange(Strided* arrays, int count, bint keep_order) noexcept nogil:
    """Gives arrays of equal count the longest runs that keep their elements paired, in the first one's memory order.

    Returns whether they now have one shape. If not, each is walked in its own row-major order.
    """
    cdef int k, finest = 0
    for k in range(count):
        merge_dims(&arrays[k], 1)
        if arrays[k].layout.ndim > arrays[finest].layout.ndim:
            finest = k
    if keep_order:
        return False
    for k in range(count):
        if not (same_sizes(&arrays[k].layout, &arrays[finest].layout)
                or adopt_sizes(&arrays[k].layout, &arrays[finest].layout)):
            return arrange(arrays, count, True)
    sort_dims(arrays, count, 0)
    merge_dims(arrays, count)
    return True


cdef void seek(Cursor* cursor, Strided* array, Py_ssize_t position) noexcept nogil:
    cdef Layout* layout = &array.layout
    cdef int dim, inner = layout.ndim - 1
    cursor.array, cursor.at = array, array.data
    for dim in range(inner, -1, -1):
        cursor.index[dim] = position % layout.size[dim]
        cursor.at += cursor.index[dim] * layout.stride[dim] * array.itemsize
        position //= layout.size[dim]
    cursor.left = layout.size[inner] - cursor.index[inner]
    cursor.step = layout.stride[inner] * array.itemsize
    cursor.direct = layout.stride[inner] == 1 and (inner == 0 or layout.size[inner] >= SHORT_RUN)


cdef void next_run(Cursor* cursor) noexcept nogil:
    """Moves from the end of a run to the start of the next; from the last, to the first."""
    cdef Layout* layout = &cursor.array.layout
    cdef int dim, inner = layout.ndim - 1
    cursor.left = layout.size[inner]
    cursor.at -= cursor.left * cursor.step
    for dim in range(inner - 1, -1, -1):
        cursor.index[dim] += 1
        if cursor.index[dim] < layout.size[dim]:
            cursor.at += layout.stride[dim] * cursor.array.itemsize
            return
        cursor.index[dim] = 0
        cursor.at -= (layout.size[dim] - 1) * layout.stride[dim] * cursor.array.itemsize


cdef void pack(Cursor* cursor, Py_ssize_t n, char* buffer) noexcept nogil:
    cdef Py_ssize_t part, itemsize = cursor.array.itemsize
    while n:
        part = min(n, cursor.left)
        copy_line(buffer, itemsize, skip(cursor, part), cursor.step, part, itemsize)
        buffer += part * itemsize
        n -= part


cdef void unpack(Cursor* cursor, Py_ssize_t n, char* buffer) noexcept nogil:
    cdef Py_ssize_t part, itemsize = cursor.array.itemsize
    while n:
        part = min(n, cursor.left)
        copy_line(skip(cursor, part), cursor.step, buffer, itemsize, part, itemsize)
        buffer += part * itemsize
        n -= part
