"""The functions of CPython's stable C API that let a kernel read dicts, lists and strings.

An object is its address, as `id` gives it. A kernel must hold the GIL while it uses them, and its
caller must keep the outermost object alive. Nothing here depends on how objects are laid out.
"""

import numpy as np
from numba import types

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline

_WORD, _INT, _VOID = types.intp, types.intc, types.void
acquire_gil = types.ExternalFunction("PyGILState_Ensure", _INT())
release_gil = types.ExternalFunction("PyGILState_Release", _VOID(_INT))
dict_next = types.ExternalFunction("PyDict_Next", _INT(_WORD, _WORD, _WORD, _WORD))
_list_size = types.ExternalFunction("PyList_Size", _WORD(_WORD))
_list_item = types.ExternalFunction("PyList_GetItem", _WORD(_WORD, _WORD))
tuple_size = types.ExternalFunction("PyTuple_Size", _WORD(_WORD))
tuple_item = types.ExternalFunction("PyTuple_GetItem", _WORD(_WORD, _WORD))
as_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", _WORD(_WORD, _WORD))
compare_text = types.ExternalFunction("PyUnicode_Compare", _INT(_WORD, _WORD))
hash_of = types.ExternalFunction("PyObject_Hash", _WORD(_WORD))
copy_bytes = types.ExternalFunction("memcpy", _WORD(_WORD, _WORD, _WORD))
clear_error = types.ExternalFunction("PyErr_Clear", _VOID())
_failed = types.ExternalFunction("PyErr_Occurred", _WORD())
_of_int = types.ExternalFunction("PyLong_AsDouble", types.float64(_WORD))
_of_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_WORD))
_type = types.ExternalFunction("PyObject_Type", _WORD(_WORD))
_release = types.ExternalFunction("Py_DecRef", _VOID(_WORD))

# The addresses differ in each process, so a kernel takes them as an argument.
known_types = np.array(
    [id(kind) for kind in (str, bool, int, float, np.float64, type(None), dict, list, tuple)]
)
STR, BOOL, INT, FLOAT, FLOAT64, NONE, DICT, LIST, TUPLE, OTHER = range(10)


@inline
def address(array: Array, at: int) -> int:
    """Where an element of a contiguous array lies, for a function to read or write."""
    return np.intp(array.ctypes.data) + at * array.itemsize  # type: ignore[return-value]


@inline
def kind_of(thing: int, known: Array) -> int:
    """The number of an object's exact type. A subclass, which may run code of its own, is OTHER."""
    found = _type(thing)
    _release(found)
    for kind in range(OTHER):
        if known[kind] == found:
            return kind
    return OTHER


@inline
def size_of(sequence: int, kind: int) -> int:
    """The length of a LIST or a TUPLE."""
    return _list_size(sequence) if kind == LIST else tuple_size(sequence)


@inline
def item_of(sequence: int, kind: int, place: int) -> int:
    """An item of a LIST or a TUPLE."""
    return _list_item(sequence, place) if kind == LIST else tuple_item(sequence, place)


@inline
def as_float(thing: int, kind: int) -> float:
    """A number of any kind from BOOL to FLOAT64; NaN if it is too large."""
    value = _of_int(thing) if kind <= INT else _of_float(thing)
    if value == -1 and _failed():
        clear_error()
        return np.nan
    return value
