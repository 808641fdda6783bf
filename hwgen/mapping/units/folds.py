"""The folds that a convolution can have, and how a report names one."""

import itertools
from collections.abc import Iterator
from dataclasses import astuple, fields
from typing import Any

from hwgen.integer.primitives import Conv
from hwgen.mapping.folding import Folding
from hwgen.mapping.plan import Choice, divisors, useful_factors
from hwgen.mapping.units.weights import Extent
from hwgen.support.errors import InputError
from hwgen.support.wording import counted


def possible_folds(size: Extent, asked: Folding) -> Iterator[Extent]:
    """A beat must hold neighbouring channels: part of one group, or several whole ones."""

    def factors(name: str, candidates: Any = useful_factors) -> list[int]:
        wanted = getattr(asked, name)
        return [wanted] if wanted else candidates(getattr(size, name))

    for groups in factors("groups"):
        if groups > 1:
            outputs = factors("outputs", lambda whole: [whole])
            inputs = factors("inputs", lambda whole: [whole])
            if (outputs, inputs) != ([size.outputs], [size.inputs]):
                continue
        else:
            outputs = factors("outputs")
            inputs = factors("inputs", divisors if size.groups > 1 else useful_factors)
            inputs = [n for n in inputs if size.groups == 1 or size.inputs % n == 0]
        kernel = factors("kernel_rows"), factors("kernel_columns")
        yield from itertools.starmap(Extent, itertools.product([groups], outputs, *kernel, inputs))


def check_factors(layer: str, conv: Conv, whole: Extent, columns: int, wanted: Folding) -> None:
    """Refuse those that a user asks for, if the layer has no such factors."""
    for name, size in {**vars(whole), "pixels": columns}.items():
        factor = getattr(wanted, name)
        if factor is not None and not 1 <= factor <= size:
            raise InputError(
                f"Layer {layer!r} cannot fold {name} by {factor}: choose from 1 to {size}."
            )
    run = conv.run[1]
    if wanted.pixels and wanted.pixels % run and run % wanted.pixels:
        raise InputError(
            f"Layer {layer!r} computes only the runs of {run} pixels that the next layer "
            f"reads. Fold pixels by a divisor or a multiple of {run}, not by {wanted.pixels}."
        )
    if wanted.digit_bits is not None and conv.loaded:
        raise InputError(
            f"With digit_bits, the weights of layer {layer!r} are wiring, and cannot be "
            "loaded. Remove that key, or leave --loadable out."
        )


def describe(choice: Choice, whole: Extent) -> str:
    fold, pixels = choice.folding
    if choice.digit_bits:
        return f"{counted(choice.digit_bits, 'bit')} per cycle {choice.order}"
    parts = [
        f"{part}/{size} {field.name.replace('_', ' ')}"
        for field, part, size in zip(fields(Extent), astuple(fold), whole.sizes, strict=True)
        if size > 1 and not (choice.tile and field.name == "kernel_columns")
    ]
    parts += [f"{pixels} pixels"] * (pixels > 1)
    parts += [f"{choice.beat_pixels} pixels per input beat"] * (choice.beat_pixels > 1)
    return f"per cycle {', '.join([*(parts or ['1 product']), *filter(None, [choice.order])])}"
