"""A routine as the instructions of an engine of one size."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hwgen.gateware.engine.spec import WORD_BITS, Action, words_of
from hwgen.gateware.engine.vector_spec import VECTOR_BITS, VECTOR_STEP, Pace, Space, VectorSpec
from hwgen.mapping.engine.products import Product
from hwgen.mapping.engine.vector.copies import copying_job, word_copies
from hwgen.mapping.engine.vector.embedding import TablePart
from hwgen.mapping.engine.vector.listing import MOST_WAITING, Listing
from hwgen.mapping.engine.vector.routine import Move, Routine
from hwgen.mapping.engine.vector.tensors import Constants
from hwgen.mapping.layout import ceil_div

if TYPE_CHECKING:
    from hwgen.mapping.engine.storage import Storage

_BROUGHT_BYTES = 4096
_LEAST = VectorSpec(beats=1, steps=256, slots=64, latch_bits=32)
"""These fill the smallest block RAMs, and take a softmax."""


@dataclass(frozen=True, eq=False)
class VectorLoad:
    """What an instruction brings the vector unit: `constants`, or a part of a `listing`."""

    space: Space
    listing: Listing | None = None
    constants: bytes = b""

    def words(self, pace: Pace) -> int:
        """Of the image."""
        if not self.listing:
            return words_of(8 * len(self.constants))
        if self.space is Space.SLOTS:
            return words_of(VECTOR_BITS * len(self.listing.presets))
        return words_of(VECTOR_STEP.size * self.listing.length(pace))

    def cycles(self, pace: Pace) -> int:
        """From its start until it is done."""
        return self.listing.cycles(pace) if self.listing and self.space is Space.PROGRAM else 1

    def data(self, pace: Pace, address_of: Callable[[str], int]) -> bytes:
        """`address_of` counts values."""
        data = self.constants
        if self.listing and self.space is Space.SLOTS:
            data = self.listing.preset_data(address_of)
        elif self.listing:
            data = self.listing.program_data(pace)
        return data.ljust(self.words(pace) * WORD_BITS // 8, b"\0")


Record = dict[str, Any]
"""Fields of an `Instruction`. Its `source` counts from the start of the tensor that it `copies`,
and its `target` from that of the one that it `fills`, by default the routine's result."""


def records_of(routine: Routine, storage: "Storage") -> Iterator[Record]:
    def loading(load: VectorLoad, target: int = 0) -> Record:
        # The counters must hold the number of words.
        counts = 1, 1, 1, 1, load.words(MOST_WAITING) + 1
        return {"action": Action.VECTOR, "load": load, "target": target, "counts": counts}

    def bringing(constants: Constants) -> Iterator[Record]:
        data, word_bytes = constants.data, storage.lanes * routine.result.bits // 8
        for first in range(0, len(data), _BROUGHT_BYTES):
            load = VectorLoad(Space.ACTIVATIONS, constants=data[first : first + _BROUGHT_BYTES])
            yield loading(load, first // word_bytes) | {"fills": constants.tensor.name}

    if routine.brings:
        yield from bringing(routine.brings)
    if isinstance(routine.step, Product):
        yield from _products(routine.step, routine, storage)
    pitches = {
        value.name: storage.pitch(value.name)
        for value in (*routine.inputs, routine.output)
        if storage.pitch(value.name) != value.shape[-1] != value.size
    }
    for piece in routine.pieces:
        if isinstance(piece, TablePart) and piece.rows.start:
            yield from bringing(piece.constants)
        if isinstance(piece, Move) and (copies := _copies(piece, routine, storage)):
            fills = {"fills": routine.result.name} if routine.overwrites else {}
            yield from (copy | fills for copy in copies)
        else:
            listing = routine.listing(piece, pitches)
            yield from (
                loading(VectorLoad(space, listing)) for space in (Space.SLOTS, Space.PROGRAM)
            )


def _copies(move: Move, routine: Routine, storage: "Storage") -> list[Record]:
    source, result, lanes = routine.tensor(move.source), routine.result, storage.lanes
    forgets = move.forgotten is not None
    if not source or Action.DEPTHWISE in storage.parts.without or (forgets and result.limbs > 1):
        return []
    pitches, per_word = (
        (storage.pitch(source.name), storage.pitch(result.name)),
        lanes // storage.fan_in,
    )
    job = copying_job(lanes, result.bits, (move.forgotten or 0) - forgets * result.offset)
    return [
        {
            "copies": source.name,
            "action": job.action,
            "job": job,
            "channels": range(lanes),
            "rows": 1,
            "forgets": forgets,
            "counts": (*copy.counts, 1, 1, 1),
            "strides": (*(stride * per_word for stride in copy.strides), 0, 0, 0),
            "source": copy.source * per_word,
            "target": copy.target,
            "target_step": copy.step,
        }
        for copy in word_copies(move, source, result, pitches, lanes) or ()
    ]


def _products(step: Product, routine: Routine, storage: "Storage") -> Iterator[Record]:
    """For each word of columns: fetch their weights, and then go through all rows."""
    (left, right), result = (routine.tensors[name] for name in step.inputs), routine.result
    lanes, fan_in, rows = storage.lanes, storage.fan_in, left.stored.size // left.row
    slices, limits = ceil_div(left.row, fan_in), right.range.minus(right.offset)
    job = replace(
        copying_job(lanes, result.bits, 0),
        action=Action.CONVOLVE,
        weights=np.array([limits.low, limits.high]).reshape(1, 1, 1, 2),
        sums=step.sums,
        shift=np.full(lanes, step.limb * result.bits),
        limbs=2,
    )
    for word in range(words := ceil_div(result.row, lanes)):
        yield {
            "action": Action.WEIGH,
            "copies": right.name,
            "slices": range(left.row),
            "counts": (1, 1, slices * fan_in, 1, 1),
            "strides": (0, 0, storage.pitch(right.name) // fan_in, 0, 0),
            "source": word * lanes // fan_in,
        }
        yield {
            "action": job.action,
            "job": job,
            "copies": left.name,
            "borrows": True,
            "channels": range(lanes),
            "rows": slices,
            "counts": (1, rows, 1, 1, slices),
            "strides": (0, storage.pitch(left.name) // fan_in, 0, 0, 1),
            "target": word,
            "target_step": words,
        }


def least_vector(loads: Iterable[VectorLoad], pace: Pace) -> VectorSpec | None:
    """The smallest unit of that `pace` that takes these."""
    if not (loads := list(loads)):
        return None
    listings = {load.listing for load in loads if load.listing}

    def room(least: int, need: Callable[[Listing], int]) -> int:
        return max([least, *map(need, listings)])

    return VectorSpec(
        beats=pace.beats,
        steps=1 << (room(_LEAST.steps, lambda listing: listing.length(pace)) - 1).bit_length(),
        slots=1 << (room(_LEAST.slots, lambda listing: len(listing.slots)) - 1).bit_length(),
        latch_bits=room(_LEAST.latch_bits, lambda listing: listing.latch_bits),
    )
