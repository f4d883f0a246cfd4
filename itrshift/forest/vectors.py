"""Short fixed-width vectors for the kernels.

Most nodes of a tree are small, and there the compiler's own vectoriser spends its time in loop
prologues and remainders. These map straight to LLVM's portable vector type, which becomes AVX-512,
AVX2 or NEON as the machine allows. Every operation is by element and exactly rounded, so the
instruction set does not change a result. Nothing here checks bounds.

A cached kernel misses edits to this file: delete the ``__pycache__`` beside it after one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


class Vector(types.Type):
    """The numba type of ``width`` numbers held in registers."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _typed(definition: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(prefer_literal=True)(definition)


@_typed
def load(_: Any, array: Any, start: Any, width: Any) -> Any:
    """``array.ravel()[start : start + width]``, for a constant width."""
    vector = Vector(array.dtype, width.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args, vector), align=1)

    return vector(array, types.intp, width), build


@_typed
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector into ``array.ravel()`` from ``start``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args, vector), align=1)

    return types.none(array, types.intp, vector), build


@_typed
def filled(_: Any, value: Any, width: Any) -> Any:
    """A float32 vector with the same value throughout."""
    vector = Vector(types.float32, width.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = builder.insert_element(blank, args[0], ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * vector.width)

    return vector(types.float32, width), build


@_typed
def every_fourth(_: Any, vector: Any, start: Any) -> Any:
    """``vector[start::4]``, for a constant start."""
    places = list(range(start.literal_value, vector.width, 4))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], places)

    return Vector(vector.dtype, len(places))(vector, start), build


@_typed
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """``np.where(left < right, then, otherwise)``, for floats or unsigned integers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        real = isinstance(left.dtype, types.Float)
        compare = builder.fcmp_ordered if real else builder.icmp_unsigned
        return builder.select(compare("<", *args[:2]), *args[2:])

    return then(left, right, then, otherwise), build


def _address(context: Any, builder: Any, kind: Any, args: Any, vector: Vector) -> Any:
    array, start = args[:2]
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), context.get_value_type(vector).as_pointer())


def _shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places)
    return builder.shuffle_vector(vector, vector, mask)


def _define_arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    @lower_builtin(operation, Vector, Vector)
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")
