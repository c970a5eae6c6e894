"""Lua's table. Its operations are functions, because a method would hide a field of the same name."""

cimport cython
from cpython.object cimport PyObject_GenericGetAttr, PyTypeObject

from torchlegacy._base.stack cimport require_stack

from operator import index as as_index
from types import MethodType

from torchlegacy._base.errors import TorchTypeError, TorchValueError
from torchlegacy._base.spelling import lua_name, python_name


cdef extern from "Python.h":
    int Py_ReprEnter(object) except -1
    void Py_ReprLeave(object)
    Py_hash_t hash_of_address "PyBaseObject_Type.tp_hash"(object)

# Python's True equals 1, and Lua's does not.
cdef object TRUE_KEY = object(), FALSE_KEY = object()
cdef int LONGEST_CHAIN = 100


cdef inline object normal_key(key):
    if type(key) is int or type(key) is str:
        return key
    if type(key) is bool:
        return TRUE_KEY if key else FALSE_KEY
    if isinstance(key, float):
        return int(key) if key.is_integer() else float(key)
    try:
        if hasattr(type(key), "__index__"):
            return as_index(key)
        hash(key)
    except TypeError:
        raise TorchTypeError(f"a {type(key).__name__} cannot be the key of a Table") from None
    return key


cdef inline bint is_python_protocol(str name):
    return len(name) > 4 and name.startswith("__") and name.endswith("__")


cdef inline str field_name(str attribute):
    return lua_name(attribute) if attribute.endswith("_") else attribute


cdef int assign(Table table, key, value) except -1:
    cdef Py_ssize_t length = len(table.array)
    if type(key) is int and 1 <= key <= length + 1:
        if key <= length:
            table.array[<Py_ssize_t>key - 1] = value
            trim(table.array)
        elif value is not None:
            table.array.append(value)
            while table.fields and len(table.array) + 1 in table.fields:
                table.array.append(table.fields.pop(len(table.array) + 1))
    elif value is None:
        table.fields.pop(key, None)
    elif key is None or (type(key) is float and key != key):
        raise TorchValueError(f"the key of a Table cannot be {key}")
    else:
        table.fields[key] = value
    return 0


cdef int trim(list array) except -1:
    while array and array[len(array) - 1] is None:
        array.pop()
    return 0


cdef inline object raw_item(Table table, key):
    if type(key) is int and 1 <= key <= len(table.array):
        return table.array[<Py_ssize_t>key - 1]
    return table.fields.get(key)


cpdef object metamethod(value, str event):
    """What the metatable of a Table holds for an event such as "__add", or None."""
    if not isinstance(value, Table) or (<Table>value).metatable is None:
        return None
    require_stack()
    metatable = (<Table>value).metatable
    if isinstance(metatable, Table):
        return (<Table>metatable).fields.get(event)
    # A class that serves as a metatable lends its methods.
    return metatable if event == "__index" else None


cdef inline object first(results):
    if isinstance(results, tuple):
        return results[0] if len(results) else None
    return results


cdef inline bint is_function(handler):
    return callable(handler) and not isinstance(handler, Table) and not hasattr(type(handler), "__getitem__")


cdef object inherited(Table table, key):
    """What `__index` gives for a key that the table lacks."""
    for _ in range(LONGEST_CHAIN):
        handler = metamethod(table, "__index")
        if handler is None:
            return None
        if not isinstance(handler, Table):
            return first(handler(table, key)) if is_function(handler) else unbound(handler, handler[key])
        table = handler
        value = raw_item(table, normal_key(key))
        if value is not None:
            return value
    raise TorchValueError("the chain of __index tables is a loop")


cdef object unbound(owner, value):
    return value.__func__ if type(value) is MethodType and value.__self__ is owner else value


cdef int store(Table table, key, value) except -1:
    """Assigns, or lets `__newindex` do it."""
    for _ in range(LONGEST_CHAIN):
        handler = None if table.metatable is None else metamethod(table, "__newindex")
        if handler is None or raw_item(table, normal_key(key)) is not None:
            return assign(table, normal_key(key), value)
        if not isinstance(handler, Table):
            if is_function(handler):
                handler(table, key, value)
            else:
                handler[key] = value
            return 0
        table = handler
    raise TorchValueError("the chain of __newindex tables is a loop")


cdef object operate(str event, left, right):
    handler = metamethod(left, event) or metamethod(right, event)
    return NotImplemented if handler is None else first(handler(left, right))


cdef object compare(str event, left, right):
    handler = metamethod(left, event) or metamethod(right, event)
    if handler is None:
        return NotImplemented
    answer = first(handler(left, right))
    return answer is not None and answer is not False


cdef object at_most(left, right):
    answer = compare("__le", left, right)
    if answer is not NotImplemented:
        return answer
    answer = compare("__lt", right, left)
    return answer if answer is NotImplemented else not answer


@cython.trashcan(True)
cdef class Table:
    """Table(*items, **fields): Lua's `{a, b, lr = 0.1}`.

    Items count from 1, any value can be a key, and a missing key gives None. String keys are also attributes.
    `len` and iteration cover the items; `torchlegacy.pairs` lists every key with its value.
    """

    def __cinit__(self):
        self.array = []
        self.fields = {}

    def __init__(self, /, *items, **fields):
        self.array = list(items)
        trim(self.array)
        for name, value in fields.items():
            assign(self, field_name(name), value)

    def __getitem__(self, key):
        value = raw_item(self, normal_key(key))
        return inherited(self, key) if value is None and self.metatable is not None else value

    def __setitem__(self, key, value):
        store(self, key, value)

    def __delitem__(self, key):
        assign(self, normal_key(key), None)

    def __getattribute__(self, str name):
        if is_python_protocol(name) and name not in self.fields:
            return PyObject_GenericGetAttr(self, name)
        value = self.fields.get(field_name(name))
        return inherited(self, field_name(name)) if value is None and self.metatable is not None else value

    def __setattr__(self, str name, value):
        store(self, field_name(name), value)

    def __delattr__(self, str name):
        assign(self, field_name(name), None)

    def __len__(self):
        handler = metamethod(self, "__len")
        return len(self.array) if handler is None else int(first(handler(self, self)))

    def __iter__(self):
        return iter(self.array)

    def __reversed__(self):
        return reversed(self.array)

    def __bool__(self):
        return True

    def __add__(self, other):
        return operate("__add", self, other)

    def __radd__(self, other):
        return operate("__add", other, self)

    def __sub__(self, other):
        return operate("__sub", self, other)

    def __rsub__(self, other):
        return operate("__sub", other, self)

    def __mul__(self, other):
        return operate("__mul", self, other)

    def __rmul__(self, other):
        return operate("__mul", other, self)

    def __truediv__(self, other):
        return operate("__div", self, other)

    def __rtruediv__(self, other):
        return operate("__div", other, self)

    def __mod__(self, other):
        return operate("__mod", self, other)

    def __rmod__(self, other):
        return operate("__mod", other, self)

    def __lt__(self, other):
        return compare("__lt", self, other)

    def __gt__(self, other):
        return compare("__lt", other, self)

    def __le__(self, other):
        return at_most(self, other)

    def __ge__(self, other):
        return at_most(other, self)

    def __pow__(self, other, modulus):
        return operate("__pow", self, other)

    def __rpow__(self, other, modulus):
        return operate("__pow", other, self)

    def __neg__(self):
        if metamethod(self, "__unm") is None:
            raise TorchTypeError("attempt to perform arithmetic on a table value")
        return operate("__unm", self, self)

    def __eq__(self, other):
        if self is other:
            return True
        handler = metamethod(self, "__eq")
        if handler is None or handler is not metamethod(other, "__eq"):
            return NotImplemented
        return compare("__eq", self, other)

    def __hash__(self):
        return hash_of_address(self)

    def __call__(self, *arguments):
        handler = metamethod(self, "__call")
        if handler is None:
            raise TorchTypeError("attempt to call a table value")
        return handler(self, *arguments)

    def __dir__(self):
        return [python_name(key) for key in self.fields if type(key) is str]

    def __str__(self):
        handler = metamethod(self, "__tostring")
        return repr(self) if handler is None else first(handler(self))

    def __repr__(self):
        if Py_ReprEnter(self):
            return "Table(...)"
        try:
            parts = [repr(item) for item in self.array]
            for key, value in keyed_pairs(self):
                named = type(key) is str and key.isidentifier()
                parts.append(f"{python_name(key)}={value!r}" if named else f"[{key!r}]={value!r}")
            return f"Table({', '.join(parts)})"
        finally:
            Py_ReprLeave(self)

    def __reduce__(self):
        return type(self), (), (list(self.array), keyed_pairs(self))

    def __setstate__(self, state):
        self.array = list(state[0])
        for key, value in state[1]:
            self[key] = value


# Pickles name the class, so it goes by its public name.
(<PyTypeObject*>Table).tp_name = "torchlegacy.Table"


cdef list keyed_pairs(Table table):
    return [
        (True if key is TRUE_KEY else False if key is FALSE_KEY else key, value) for key, value in table.fields.items()
    ]


cpdef bint is_table(value):
    """Whether the value is accepted as a table: a Table, list, tuple or dict."""
    return isinstance(value, (Table, list, tuple, dict))


cpdef Table as_table(value):
    """The value itself if it is a Table, or a new one with the entries of a list, tuple or dict."""
    if isinstance(value, Table):
        return value
    if isinstance(value, (list, tuple)):
        return Table(*value)
    if not isinstance(value, dict):
        raise TorchTypeError(f"expected a table, got {type(value).__name__}")
    table = Table()
    for key, item in value.items():
        table[key] = item
    return table


def pairs(table):
    """Lists the (key, value) pairs of a table: the items in order, then the other keys in the order of insertion."""
    cdef Table entries = as_table(table)
    return [(key, item) for key, item in enumerate(entries.array, 1) if item is not None] + keyed_pairs(entries)


def append(Table table not None, value):
    assign(table, len(table.array) + 1, value)


def insert(Table table not None, Py_ssize_t position, value):
    """Lua's `table.insert`: moves the items from `position` on up by one."""
    if 1 <= position <= len(table.array):
        last = table.array.pop()
        table.array.insert(position - 1, value)
        append(table, last)
    else:
        assign(table, position, value)


def remove(Table table not None, Py_ssize_t position):
    """Lua's `table.remove`: returns the item and moves the later ones down."""
    if not 1 <= position <= len(table.array):
        return None
    item = table.array.pop(position - 1)
    trim(table.array)
    return item


def clear(Table table not None):
    table.array.clear()
    table.fields.clear()


def raw_get(Table table not None, key):
    return raw_item(table, normal_key(key))


def raw_set(Table table not None, key, value):
    assign(table, normal_key(key), value)


def raw_length(Table table not None):
    return len(table.array)


def metatable_of(Table table not None):
    return table.metatable


def set_metatable(Table table not None, metatable):
    table.metatable = metatable
