"""A Numba type for 16 float32 values that stay in SIMD registers. LLVM splits it to suit a narrower CPU.

Numba's loop vectoriser gives up on strided, in-place butterflies; with this type there is nothing left for it to find.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel.models import PrimitiveModel
from numba.extending import intrinsic, lower_builtin, register_model, type_callable

LANES = 16

Lanes = Any
"""In annotations: a value that exists only inside compiled code."""

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_FLAGS = ("contract", "nsz", "reassoc")


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _define(operation: Callable[..., Any], instruction: str, arity: int) -> None:
    def typer(*operands: Any) -> Any:
        return _lanes if all(operand == _lanes for operand in operands) else None

    type_callable(operation)(lambda _: (lambda a: typer(a)) if arity == 1 else (lambda a, b: typer(a, b)))
    lower_builtin(operation, *[_lanes] * arity)(lambda _, ir, __, args: getattr(ir, instruction)(*args, flags=_FLAGS))


_define(operator.add, "fadd", 2)
_define(operator.sub, "fsub", 2)
_define(operator.mul, "fmul", 2)
_define(operator.neg, "fneg", 1)


def _compiled(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`intrinsic`, typed as callers see it: without the typing context."""
    return intrinsic(definition)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [args[1]])


@_compiled
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous float32 array of shape (n, LANES)."""
    return _lanes(array, types.intp), lambda *call: call[1].load(_address(*call), align=4)


@_compiled
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, value), generate


@_compiled
def splat(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))

    return _lanes(types.float32), generate


@_compiled
def total(_: Any, value: Any) -> Any:
    """The sum over the lanes."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, _VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(reduce, [_FLOAT(0), args[0]], fastmath=_FLAGS)

    return types.float32(value), generate
