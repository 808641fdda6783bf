"""Which results the vector unit never stores: their one reader computes each where it needs it."""

from collections.abc import Collection, Iterator

from hwgen.integer.primitives import (
    Concat,
    Elementwise,
    Gather,
    History,
    Primitive,
    Recall,
    Reduce,
    Rescale,
    Reshape,
    Table,
    Threshold,
)
from hwgen.integer.program import Program
from hwgen.mapping.engine.products import Product
from hwgen.mapping.engine.turns import Overwrite, PutTurn, TakeTurn

_READING_ONCE = Concat | Elementwise | Reduce | Rescale | Table | Threshold
_NEVER_ON_THE_WAY = Reshape | History | Recall | Product | PutTurn | Overwrite
_MOST_TERMS, _USUAL_TERMS = 60, 14
"""Steps share a program up to this size, which the smallest vector unit holds."""


def steps_on_the_way(
    program: Program, on_array: Collection[Primitive], known: Collection[str], bits: int
) -> dict[str, Primitive]:
    """By their results. The engine's values have `bits`.

    A layer's last result is stored if it is `known`, so that a simulation can name the first wrong
    layer.
    """
    found, terms = dict[str, Primitive](), dict[Primitive, int]()
    joined: dict[Primitive, Primitive] = {}
    # Numbers of several limbs take longest to store and to load, so they are spared first.
    for chain, reader in sorted(
        _candidates(program, on_array, known),
        key=lambda pair: program.values[pair[0][0].output].range.bits <= bits,
    ):
        while reader in joined:
            reader = joined[reader]
        both = sum(terms.get(each) or _terms(each) for each in (chain[0], reader))
        if both <= _MOST_TERMS:
            found |= {each.output: each for each in chain}
            terms[reader], joined[chain[0]] = both, reader
    return found


def _candidates(
    program: Program, on_array: Collection[Primitive], known: Collection[str]
) -> Iterator[tuple[list[Primitive], Primitive]]:
    """Each step with the reshapes after it, and their one reader."""
    values, readers_of = program.values, program.readers()
    for step in program.steps:
        if step in on_array or isinstance(step, _NEVER_ON_THE_WAY):
            continue
        chain = [step]
        while isinstance((readers := readers_of[chain[-1].output])[0], Reshape):
            if len(readers) > 1:
                break
            chain.append(readers[0])
        reader, size = readers[0], values[step.output].size
        if len(readers) > 1 or reader in on_array or not isinstance(reader, _READING_ONCE):
            continue
        hidden = step.name == reader.name or step.output not in known
        repeated = isinstance(reader, Elementwise) and size < values[reader.output].size
        moves = isinstance(step, Concat | Gather) or isinstance(reader, Concat)
        if hidden and not repeated and not moves:
            yield chain, reader


def _terms(step: Primitive) -> int:
    if isinstance(step, Elementwise):
        return len(step.terms)
    return len(step.inputs) if isinstance(step, TakeTurn) else _USUAL_TERMS
