"""Sixteen 32-bit integers as one value in Numba's loops, which LLVM keeps in vector registers.

Left to itself, it does not vectorize sums over as few channels as networks have. Nothing here
checks an index.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

_intrinsic: Any = intrinsic  # its types count the first argument, which callers leave out

LANES = 16
_WORD = ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, LANES)


class _Lanes(types.Type):
    pass


@register_model(_Lanes)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes("lanes")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> Any:
    """Of `count` elements of the array that is the first argument, from the second on."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    element = context.get_data_type(signature.args[0].dtype)
    place = builder.gep(array.data, [arguments[1]])
    return builder.bitcast(place, ir.VectorType(element, count).as_pointer())


def _picked(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, _VECTOR(list(places)))


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The elements from `index` on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        elements = builder.load(_address(context, builder, signature, arguments, LANES), align=1)
        return builder.sext(elements, _VECTOR)

    return _lanes(array, types.intp), build


@_intrinsic
def repeat(_: Any, array: Any, index: Any) -> Any:
    """One 32-bit element in all lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = builder.load(_address(context, builder, signature, arguments, 1), align=1)
        return _picked(builder, element, [0] * LANES)

    return _lanes(array, types.intp), build


@_intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, LANES), 1)

    return types.none(array, types.intp, lanes), build


@_intrinsic
def add_products(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """`sums`, plus the products of the two 16-bit halves of each lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves, words = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        factors = (builder.sext(builder.bitcast(each, halves), words) for each in arguments[1:])
        products = builder.mul(*factors)
        even, odd = (_picked(builder, products, range(n, 2 * LANES, 2)) for n in (0, 1))
        return builder.add(arguments[0], builder.add(even, odd))

    return _lanes(sums, left, right), build
