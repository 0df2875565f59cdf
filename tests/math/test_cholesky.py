"""LAPACK is given integers of the width that SciPy's build declares."""

import ctypes

import numpy as np
import pytest

from nearwise._math import cholesky


@pytest.fixture
def declare(monkeypatch):
    """Put a routine with this type of integer in the place of SciPy's dpotrf."""
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    alive = []

    def declare(integer, function):
        count = ctypes.POINTER(ctypes.c_int64)
        routine = ctypes.CFUNCTYPE(None, ctypes.c_char_p, count, ctypes.c_void_p, count, count)
        name = f"void (char *, {integer} *, d *, {integer} *, {integer} *)".encode()
        alive.extend([routine(function), name])
        capsule = make(("PyCapsule_New", ctypes.pythonapi))(*alive[-2:], None)
        monkeypatch.setitem(cholesky.cython_lapack.__pyx_capi__, "dpotrf", capsule)
        cholesky._routine.cache_clear()

    yield declare
    cholesky._routine.cache_clear()


def test_a_build_with_64_bit_integers(declare):
    seen = []

    def potrf(_side, size, _matrix, stride, verdict):
        seen.extend([size[0], stride[0]])
        verdict[0] = 2**32  # which 32 bits would take for success

    declare("int64_t", potrf)
    with pytest.raises(np.linalg.LinAlgError):
        cholesky.factorise(np.eye(3))
    assert seen == [3, 3]


def test_an_unknown_type_of_integer_is_not_guessed(declare):
    declare("short", lambda *_: None)
    with pytest.raises(ImportError, match="declares dpotrf as"):
        cholesky.factorise(np.eye(3))
