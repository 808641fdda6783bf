"""Programs whose constants are loaded at run time: what they declare, and which of them are alike.

No value of a loaded constant may decide a step's kind, a shape or a range. Two models of the same
layers and widths then give programs that differ in those constants alone.
"""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np

from hwgen.graph import Quantization
from hwgen.integer.primitives import Elementwise, Primitive
from hwgen.integer.program import Port, Program, Value
from hwgen.integer.range import Range
from hwgen.support.errors import CheckError

_BIAS_BITS = 32
_BIAS_HEADROOM = 6
"""Wide layers take a bias of this many bits more than their products' sum."""

_NAMES = ("name", "inputs", "output", "sources")
_CONSTANTS = ("fill", "zero_point", "low", "high", "offset", "multiplier", "shift", "sign")


def signed_range(bits: int) -> Range:
    return Range(-1 << (bits - 1), (1 << (bits - 1)) - 1)


def weight_range(grid: Quantization) -> Range:
    """Of codes less their zero point."""
    if grid.low >= 0 or grid.zero_point.any():
        return Range(grid.low - grid.high, grid.high - grid.low)
    return signed_range(Range(grid.low, grid.high).signed_bits)


def sums_range(source: Range, weights: Range, terms: int) -> Range:
    """Room for any weights, any zero point of the source, and any bias of 32 bits."""
    products = (source.high - source.low) * weights.magnitude * terms
    return signed_range(max(_BIAS_BITS, products.bit_length() + _BIAS_HEADROOM) + 1)


def in_place_of(stored: Program, new: Program) -> Program:
    """`new` with the names of the layers and values of `stored`, whose hardware it must fit."""
    if difference := next(_differences(stored, new), None):
        raise CheckError(difference)
    steps = (
        replace(step, **{key: getattr(old, key) for key in _NAMES})
        for old, step in zip(stored.steps, new.steps, strict=True)
    )

    def moved(ports: tuple[Port, ...], places: tuple[Port, ...]) -> tuple[Port, ...]:
        return tuple(replace(p, value=old.value) for p, old in zip(ports, places, strict=True))

    return replace(
        new,
        values=stored.values,
        steps=tuple(steps),
        inputs=moved(new.inputs, stored.inputs),
        outputs=moved(new.outputs, stored.outputs),
    )


def _differences(stored: Program, new: Program) -> Iterator[str]:
    if (len(new.inputs), len(new.outputs)) != (len(stored.inputs), len(stored.outputs)):
        yield "It has another number of inputs or outputs."
    places: dict[str, str] = {}
    for old_port, port in zip(stored.inputs, new.inputs, strict=False):
        places[port.value] = old_port.value
        was, value = (_described(p.values[x.value]) for p, x in ((stored, old_port), (new, port)))
        if was != value:
            yield f"Its input {port.name!r} has {value}, and the design's has {was}."
    for old, step in zip(stored.steps, new.steps, strict=False):
        layers = f"Its layer {step.name!r}", f"the design's {old.name!r}"
        if type(step) is not type(old) or tuple(map(places.get, step.inputs)) != old.inputs:
            yield "{} is of another kind, or has other inputs, than {}.".format(*layers)
        places[step.output] = old.output
        ours = _outline(step) | {"results": _described(new.values[step.output])}
        theirs = _outline(old) | {"results": _described(stored.values[old.output])}
        for key in (key for key in ours if ours[key] != theirs[key]):
            if key == "terms":
                yield "{} has other scales than {}, whose formula is built in.".format(*layers)
            what = key.replace("_", " ")
            yield f"{layers[0]} has {what} of {ours[key]}, and {layers[1]} of {theirs[key]}."
    if len(new.steps) != len(stored.steps):
        yield f"It has {'more' if len(new.steps) > len(stored.steps) else 'fewer'} layers."
    if [places[port.value] for port in new.outputs] != [port.value for port in stored.outputs]:
        yield "Its outputs come from other layers, or in another order."


def _described(value: Value) -> str:
    return f"{_shown(np.broadcast_to(0, value.shape))} from {_shown(value.range)}"


def _shown(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return "x".join(map(str, item.shape)) + " values"
    return f"{item.low} to {item.high}" if isinstance(item, Range) else item


def _outline(step: Primitive) -> dict[str, Any]:
    """What shapes the step's hardware, apart from its results."""
    if isinstance(step, Elementwise):
        terms = [
            (t.operation, t.operands, t.range, t.parameter, t.loaded or t.array.tobytes())
            for t in step.terms
        ]
        return {"terms": terms}
    skipped = (*_NAMES, "loaded", *(_CONSTANTS if step.loaded else ()))
    items = {f.name: getattr(step, f.name) for f in fields(step) if f.name not in skipped}
    return {key: _shown(item) for key, item in items.items()}
