cdef class Table:
    cdef list array  # the values of keys 1 to n; the last is never None
    cdef dict fields
    cdef object __weakref__
    cdef object metatable  # None, a Table, or a class
