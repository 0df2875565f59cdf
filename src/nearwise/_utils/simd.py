"""Vectors of the processor's width, for loops that Numba compiles.

LLVM vectorises a simple loop by itself, but will not hold a tile of sums in registers. These
operations are in its portable form, so they are right on any processor. Nothing checks bounds.

Importing this module imports Numba, so only modules that are themselves imported late may do so.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from nearwise._utils.compiled import vector_bits

LANES = max(8, vector_bits() // 32)
_I32 = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # its own annotations do not know that it takes the context


class Vector(types.Type):
    """LANES numbers of one type. Arithmetic takes two of the same type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype} x {LANES})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, LANES))


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an operation of a function that emits it. ``result`` maps its types to its own."""

    def define(emit: Callable[..., Any], name: Any = None) -> Any:
        name = name or emit

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *values)

        type_callable(name)(lambda context: result)
        lower_builtin(name, Vector, types.VarArg(types.Any))(lower)
        return name

    return define


def _of_two(a: Any, b: Any) -> Any:
    return a if isinstance(a, Vector) and a == b else None


def _is_whole(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _arithmetic(name: Any, whole: str, real: str) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        if _is_whole(a):
            return getattr(builder, whole)(a, b)
        return getattr(builder, real)(a, b, flags=("contract",))  # a * b + c is one instruction

    _operation(_of_two)(emit, name)  # type: ignore[call-arg]


_arithmetic(operator.add, "add", "fadd")
_arithmetic(operator.sub, "sub", "fsub")
_arithmetic(operator.mul, "mul", "fmul")


def _compare(builder: Any, how: str, a: Any, b: Any) -> Any:
    return (builder.icmp_signed if _is_whole(a) else builder.fcmp_ordered)(how, a, b)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(lanes))


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    return _pick(builder, builder.insert_element(empty, value, _I32(0)), [0] * LANES)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of ``array[index]``, which are an operation's first two arguments."""
    kind, index_kind = signature.args[:2]
    several = isinstance(index_kind, types.BaseTuple)
    parts = cgutils.unpack_tuple(builder, values[1]) if several else [values[1]]
    index = [
        context.cast(builder, part, own, types.intp)
        for part, own in zip(parts, index_kind if several else [index_kind], strict=True)
    ]
    array = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, array, index)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """``array[index]`` and the numbers that follow it in memory."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        address = _address(context, builder, signature, values)
        return builder.load(builder.bitcast(address, kind.as_pointer()), align=1, typ=kind)

    return Vector(array.dtype)(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of ``load``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)

    return (types.void(array, index, vector), emit) if vector == Vector(array.dtype) else None


@intrinsic
def broadcast(_: Any, array: Any, index: Any) -> Any:
    """``array[index]`` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeat(builder, builder.load(_address(context, builder, signature, values)))

    return Vector(array.dtype)(array, index), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring ``array[index]`` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(array, index), emit


@intrinsic
def full(_: Any, value: Any) -> Any:
    """``value`` in every lane."""
    return Vector(value)(value), lambda context, builder, _, values: _repeat(builder, values[0])


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@_operation(_of_two)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, ">", a, b), a, b)


@_operation(lambda a, b: _of_two(a, b) and Vector(types.int32))
def above(builder: Any, a: Any, b: Any) -> Any:
    """−1 where a > b, and 0 elsewhere."""
    return builder.sext(_compare(builder, ">", a, b), ir.VectorType(_I32, LANES))


@_operation(lambda a, b: _of_two(a, b) and types.int64)
def bits_above(builder: Any, a: Any, b: Any) -> Any:
    """A bit for each lane, set where a > b."""
    bits = builder.bitcast(_compare(builder, ">", a, b), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@_operation(lambda vector: vector.dtype)
def total(builder: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    add = builder.add if _is_whole(vector) else builder.fadd
    while (half := vector.type.count // 2) > 0:
        vector = add(*(_pick(builder, vector, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(vector, _I32(0))


@_operation(lambda vector: Vector(types.float64))
def to_float64(builder: Any, vector: Any) -> Any:
    wide = ir.VectorType(ir.DoubleType(), LANES)
    return vector if vector.type == wide else builder.fpext(vector, wide)


@_operation(_of_two)
def pair_products(builder: Any, a: Any, b: Any) -> Any:
    """The inner product of each lane's two int16 halves: one instruction on x86."""
    halves, wide = (ir.VectorType(ir.IntType(size), 2 * LANES) for size in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(v, halves), wide) for v in (a, b)))
    return builder.add(*(_pick(builder, products, range(at, 2 * LANES, 2)) for at in (0, 1)))
