from torchlegacy._kernels.elements cimport Kind
from torchlegacy._kernels.layout cimport Layout


cdef class Block:
    cdef char* data
    cdef Py_ssize_t capacity
    cdef object owner  # of borrowed memory, or None


cdef class StorageBase:
    cdef Kind kind
    cdef Block block
    cdef char* data
    cdef Py_ssize_t length
    cdef bint borrowed
    cdef object __weakref__


cdef Block allocate(Py_ssize_t count, Py_ssize_t itemsize)
cpdef StorageBase new_storage(Kind kind, Py_ssize_t length)
cpdef int resize_storage(StorageBase storage, Py_ssize_t length) except -1
cdef int export_buffer(Py_buffer* view, int flags, StorageBase storage, Kind kind, char* data, Layout* layout) except -1
cdef void release_buffer(Py_buffer* view) noexcept
