"""Cholesky factors, by LAPACK calls that let other threads run meanwhile.

SciPy's Python wrappers hold the interpreter's lock, so two threads that factorise are no quicker
than one. Its Cython entry points, called through ctypes, release the lock and copy nothing.
"""

import ctypes
import re
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from nearwise._utils.blocks import slices
from nearwise._utils.types import Array

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_PREFIXES = {"f": "s", "d": "d"}


def factorise(gram: Array) -> Array:
    """L with L Lᵀ = gram, in gram's memory. Only gram's upper triangle is read and overwritten.

    So L is triangular only if gram's other triangle was zero. ``solve`` reads just the triangle.
    """
    factor = np.require(gram.T, requirements=["F", "W"])
    if factor.shape != (len(factor),) * 2:
        raise ValueError(f"Cannot factorise a matrix of shape {gram.shape}.")
    if _call("potrf", factor.dtype, b"L", len(factor), factor, len(factor), 0):
        raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
    return factor


def solve(factor: Array, right: Array) -> Array:
    """(L Lᵀ)⁻¹ right, for ``right`` of shape (n, k)."""
    factor, solved = np.asfortranarray(factor), np.array(right, factor.dtype, order="F")
    size, width = len(factor), solved.shape[1]
    if len(solved) != size:
        raise ValueError(f"Cannot solve {size} equations for {len(solved)} rows.")
    _call("potrs", factor.dtype, b"L", size, width, factor, size, solved, size, 0)
    return solved


def inverse(factor: Array) -> Array:
    """L⁻¹, zero above the diagonal. Solving X L = I by bands of rows beats LAPACK's inverse."""
    factor, size = np.asfortranarray(factor), len(factor)
    root, one = np.eye(size, dtype=factor.dtype, order="F"), np.ones(1, factor.dtype)
    for band in slices(size, 64 if size < 512 else 128):
        sizes = band.stop - band.start, band.stop  # the band is zero beyond its diagonal
        arrays = one, factor, size, root[band], size
        _call("trsm", root.dtype, b"R", b"L", b"N", b"N", *sizes, *arrays)
    return root


def _call(name: str, dtype: np.dtype, *arguments: Any) -> int:
    """Pass letters, counts and Fortran-ordered arrays. Gives the last count, LAPACK's verdict."""
    routine, integer = _routine(_PREFIXES[dtype.char] + name)
    held = [integer(argument) if isinstance(argument, int) else argument for argument in arguments]
    routine(*map(_pointer, held))
    return int(held[-1].value)


def _pointer(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return argument if isinstance(argument, bytes) else ctypes.byref(argument)


@cache
def _routine(name: str) -> tuple[Any, Any]:
    """The routine and its type of integer, which has 64 bits in SciPy's ILP64 builds."""
    capsule = (cython_lapack.__pyx_capi__ | cython_blas.__pyx_capi__)[name]
    signature = _name_of(capsule)
    count = re.search(rb"char \*, (?!char)([\w ]+) \*", signature)  # it follows the letters
    if count is None or not re.search(rb"^int$|int64|^long long$", count[1]):
        raise ImportError(
            f"This build of SciPy declares {name} as {signature.decode()}, which nearwise does not "
            "know. Install SciPy from its own wheels."
        )
    integer = ctypes.c_int if count[1] == b"int" else ctypes.c_int64
    return ctypes.CFUNCTYPE(None)(_address_of(capsule, signature)), integer
