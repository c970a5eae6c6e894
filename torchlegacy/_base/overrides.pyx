"""Lua's rule that a function stored under a method's name replaces that method for one object.

It is native because it runs on every assignment to a field of a module.
"""

from cpython.object cimport PyObject_GenericSetAttr
from cpython.type cimport PyType_Check


cdef extern from "Python.h":
    bint PyFunction_Check(object)
    object PyMethod_New(object, object)
    int delete_attribute "PyObject_GenericSetAttr"(object, object, void*) except -1


cdef class Overridable:
    def __setattr__(self, name, value):
        if PyFunction_Check(value):
            inherited = getattr(type(self), name, None)
            if callable(inherited) and not PyType_Check(inherited):
                value = PyMethod_New(value, self)
        PyObject_GenericSetAttr(self, name, value)

    def __delattr__(self, name):
        delete_attribute(self, name, NULL)
