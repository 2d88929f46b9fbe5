"""Arithmetic on four floats at once, for compiled loops.

LLVM vectorises only loops of some dozens of steps, and the solver's run over about
ten members. These operations spell the vectors out. They are portable, round the same
way on every processor, and can be called only from compiled code. Wherever one takes
lanes, a float stands for four copies of itself.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

# Callers leave out an intrinsic's first argument, which mypy cannot know.
_intrinsic: Callable[..., Any] = intrinsic

WIDTH = 4
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INT = ir.IntType(32)


class _LanesType(types.Type):
    """What numba calls a vector of ``WIDTH`` floats."""


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _LanesType("Lanes")


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    vector = _VECTOR(ir.Undefined)
    for lane in range(WIDTH):
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _VECTOR.as_pointer())


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(builder, value) for value in values))

    return _intrinsic(lambda context, a, b: (_LANES(a, b), lower))


add = _binary(lambda op, a, b: op.fadd(a, b))
subtract = _binary(lambda op, a, b: op.fsub(a, b))
multiply = _binary(lambda op, a, b: op.fmul(a, b))
maximum = _binary(lambda op, a, b: op.select(op.fcmp_ordered(">", a, b), a, b))
minimum = _binary(lambda op, a, b: op.select(op.fcmp_ordered("<", a, b), a, b))


@_intrinsic
def zeros(context: Any) -> Any:
    """Give lanes of zeros."""
    return _LANES(), lambda *_: _VECTOR([0.0] * WIDTH)


@_intrinsic
def where_above(context: Any, a: Any, b: Any, value: Any) -> Any:
    """Give ``value`` in the lanes where ``a > b``, and 0 in the others."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, value = (_spread(builder, value) for value in values)
        above = builder.fcmp_ordered(">", a, b)
        return builder.select(above, value, _VECTOR([0.0] * WIDTH))

    return _LANES(a, b, value), lower


@_intrinsic
def total(context: Any, lanes: Any) -> Any:
    """Add the four lanes up."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (builder.extract_element(values[0], _INT(i)) for i in range(WIDTH))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(lanes), lower


@_intrinsic
def load(context: Any, array: Any, at: Any) -> Any:
    """Read ``array.flat[at : at + WIDTH]`` from contiguous float64."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _LANES(array, types.intp), lower


@_intrinsic
def store(context: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write ``array.flat[at : at + WIDTH]`` in contiguous float64."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, types.intp, lanes), lower


@_intrinsic
def prefetch(context: Any, array: Any, at: Any) -> Any:
    """Ask the processor to bring ``array.flat[at]`` into its cache."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), lower
