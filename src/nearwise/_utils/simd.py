"""Vectors of int32 that fill two of the processor's registers, for loops that Numba compiles.

LLVM vectorises a simple loop by itself, but will not hold a tile of sums in registers. These
operations are in its portable form, so they are right on any processor. Nothing checks bounds.

Importing this module imports Numba, so only modules that are themselves imported late may do so.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from nearwise._utils.compiled import vector_bits

LANES = max(16, vector_bits() // 16)
_I32 = ir.IntType(32)
_LANES = ir.VectorType(_I32, LANES)
intrinsic: Any = extending.intrinsic  # its own annotations do not know that it takes the context


class _Vector(types.Type):
    """Numba's type for LANES numbers."""


@extending.register_model(_Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _LANES)


_VECTOR = _Vector(f"Vector(int32 x {LANES})")


def _pick(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _LANES(list(lanes)))


def _repeat(builder: Any, value: Any) -> Any:
    return _pick(builder, builder.insert_element(_LANES(ir.Undefined), value, _I32(0)), [0] * LANES)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of ``array.flat[index]``, which are an operation's first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _LANES.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """``array.flat[index]`` and the numbers that follow it in memory."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1, typ=_LANES)

    return _VECTOR(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of ``load``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=1)

    return types.void(array, types.intp, _VECTOR), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring ``array.flat[index]`` into the cache. It may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.intp), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def bits_above(_: Any, vector: Any, bar: Any) -> Any:
    """A bit for each lane, set where it exceeds the number ``bar``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        above = builder.icmp_signed(">", values[0], _repeat(builder, values[1]))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_VECTOR, types.int32), emit


@intrinsic
def add_products(_: Any, sums: Any, pairs: Any, pair: Any) -> Any:
    """``sums`` plus each lane's inner product with ``pair``, an int32 being two int16.

    That is one instruction for each register on x86.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves, wide = (ir.VectorType(ir.IntType(size), 2 * LANES) for size in (16, 32))
        factors = values[1], _repeat(builder, values[2])
        products = builder.mul(*(builder.sext(builder.bitcast(v, halves), wide) for v in factors))
        even, odd = (_pick(builder, products, range(at, 2 * LANES, 2)) for at in (0, 1))
        return builder.add(values[0], builder.add(even, odd))

    return _VECTOR(_VECTOR, _VECTOR, types.int32), emit
