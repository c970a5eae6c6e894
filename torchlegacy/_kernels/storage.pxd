from torchlegacy._kernels.elements cimport Cell, Kind
from torchlegacy._kernels.layout cimport Layout


cdef extern from *:
    """
    /* What `cls.__new__(cls)` does, without looking the method up. */
    static inline PyObject* tl_instantiate(PyTypeObject* cls) {
        PyObject* no_arguments = PyTuple_New(0);
        PyObject* instance = cls->tp_new(cls, no_arguments, NULL);
        Py_DECREF(no_arguments);
        return instance;
    }
    """
    object instantiate "tl_instantiate"(type)


cdef class Block:
    cdef char* data
    cdef Py_ssize_t capacity
    cdef object owner  # of memory that is not from malloc, or None
    cdef int device  # counted from 1, or 0 for the host


cdef class StorageBase:
    cdef Kind kind
    cdef Block block
    cdef char* data
    cdef Py_ssize_t length
    cdef bint borrowed
    cdef object allocator  # None for malloc
    cdef object __weakref__


cdef Kind kind_of_class(instance)
cdef int check_on_host(Kind kind) except -1
cdef Block allocate(Py_ssize_t count, Py_ssize_t itemsize)
cpdef StorageBase new_storage(Kind kind, Py_ssize_t length)
cpdef int resize_storage(StorageBase storage, Py_ssize_t length) except -1
cdef int export_buffer(Py_buffer* view, int flags, StorageBase storage, Kind kind, char* data, Layout* layout) except -1
cdef void release_buffer(Py_buffer* view) noexcept
cdef object load_element(Kind kind, char* address)
cdef int store_element(Kind kind, char* address, Cell* cell) except -1
