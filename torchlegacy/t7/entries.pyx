"""The quick way through a table: runs of entries that hold only numbers and strings, in native binary.

Both functions stop at the first entry that is anything else, and leave it, and every error, to the general way.
"""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport fabs, floor, signbit
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from torchlegacy._base.spelling import encode
from torchlegacy.t7 import format as tags

cdef int32_t NUMBER = tags.NUMBER, STRING = tags.STRING
cdef long long EXACT_LIMIT = 1LL << 53

cdef enum:
    PACKED_AT_ONCE = 8192


cpdef object loaded_number(double number):
    """An int if the number is whole and exact, so that it can be a size or a count. -0.0 is not."""
    if number == floor(number) and fabs(number) <= EXACT_LIMIT and (number != 0 or not signbit(number)):
        return <long long>number
    return number


cdef object take(const char* data, Py_ssize_t size, Py_ssize_t* position):
    """The number or string at this position, if all of one is there, or else None."""
    cdef int32_t tag, length
    cdef double number
    cdef const char* start = data + position[0]
    cdef Py_ssize_t left = size - position[0]
    if left < 8:
        return None
    memcpy(&tag, start, 4)
    memcpy(&length, start + 4, 4)
    if tag == NUMBER and left >= 12:
        memcpy(&number, start + 4, 8)
        position[0] += 12
        return loaded_number(number) if number == number else None
    if tag == STRING and 0 <= length <= left - 8:
        position[0] += 8 + length
        return PyUnicode_DecodeUTF8(start + 8, length, "surrogateescape")
    return None


def unpack_entries(bytes data not None, table, Py_ssize_t limit):
    """Puts up to `limit` entries into the table. Returns how many, and the bytes that they took."""
    cdef Py_ssize_t count = 0, taken = 0, position = 0
    while count < limit:
        key = take(data, len(data), &position)
        value = None if key is None else take(data, len(data), &position)
        if value is None:
            break
        table[key] = value
        count, taken = count + 1, position
    return count, taken


cdef bint put(char* data, Py_ssize_t* position, value) except -1:
    """Appends the value if it is a number or a string that fits."""
    cdef double number
    cdef int32_t length
    cdef bytes text
    cdef char* start = data + position[0]
    cdef Py_ssize_t left = PACKED_AT_ONCE - position[0]
    if left < 12:
        return False
    if type(value) is float or (type(value) is int and -EXACT_LIMIT <= value <= EXACT_LIMIT):
        number = value
        memcpy(start, &NUMBER, 4)
        memcpy(start + 4, &number, 8)
        position[0] += 12
        return True
    if type(value) is not str or len(<str>value) > left:
        return False
    text = encode(value)
    if len(text) > left - 8:
        return False
    length = len(text)
    memcpy(start, &STRING, 4)
    memcpy(start + 4, &length, 4)
    memcpy(start + 8, <const char*>text, length)
    position[0] += 8 + length
    return True


def pack_entries(list entries not None, Py_ssize_t start):
    """Packs some of the (key, value) pairs from `start` on. Returns how many, and their bytes."""
    cdef char[PACKED_AT_ONCE] data
    cdef Py_ssize_t end = start, filled = 0, position = 0
    while end < len(entries):
        key, value = entries[end]
        if not (put(data, &position, key) and put(data, &position, value)):
            break
        end, filled = end + 1, position
    return end - start, data[:filled]
