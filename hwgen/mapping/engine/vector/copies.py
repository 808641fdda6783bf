"""Moves of whole words, which the array does many times faster than the vector unit."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from hwgen.gateware.engine.spec import Action, Rule
from hwgen.graph import Shape
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.mapping.engine.jobs import Job, Window
from hwgen.mapping.engine.vector.routine import Move, Path
from hwgen.mapping.engine.vector.tensors import Tensor

_MOST_RUNS = 64


class WordCopy(NamedTuple):
    """Two loops of `counts` read words from `source` on, which go to every `step`-th from
    `target` on."""

    source: int
    counts: tuple[int, int]
    strides: tuple[int, int]
    target: int
    step: int


@lru_cache(maxsize=256)
def word_copies(
    move: Move, source: Tensor, result: Tensor, pitches: tuple[int, int], lanes: int
) -> list[WordCopy] | None:
    """None unless every value keeps its lane, and no word is shared with an earlier move."""

    def entries(path: Path, counts: Shape, tensor: Tensor, pitch: int) -> np.ndarray:
        indices = path.indices(counts)
        position = indices // tensor.row
        firsts = indices * tensor.limbs + position * (pitch - tensor.row * tensor.limbs)
        return np.ravel(firsts[:, None] + range(tensor.limbs)) if tensor.limbs > 1 else firsts

    if not source.is_coded_as(result):
        return None
    # What is wrong with a move mostly shows in the first turns of its outermost loop.
    for counts in (*(min(count, 2) for count in move.counts[:1]), *move.counts[1:]), move.counts:
        taken = entries(move.taken, counts, source, pitches[0])
        put = entries(move.put, counts, result, pitches[1])
        in_word = lanes - 1  # lanes are a power of two
        starts = put & in_word == 0
        follows = (np.diff(taken) == 1) & (np.diff(put) == 1)
        if not starts[0] or not (starts[1:] | follows).all() or ((taken - put) & in_word).any():
            return None
        ends = put[:-1][starts[1:]] + 1
        if (ends[ends & in_word != 0] % pitches[1] != result.stored.shape[-1]).any():
            return None
    sources, targets = taken[starts] // lanes, put[starts] // lanes
    # The words come in runs of one length: up to the first place where either step changes.
    steps = np.diff([sources, targets])
    run = 1 + int(np.append((steps != steps[:, :1]).any(axis=0), True).argmax())
    if len(sources) % run:
        return None
    read, written = (_loops(words.reshape(-1, run)) for words in (sources, targets))
    if not read or not written:
        return None
    runs, first = len(sources) // run, (int(sources[0]), int(targets[0]))
    if runs == 1 or written[0] == run * written[1]:
        return [WordCopy(first[0], (runs, run), read, first[1], written[1])]
    if run > _MOST_RUNS:
        return None
    return [
        WordCopy(first[0] + n * read[1], (runs, 1), read, first[1] + n * written[1], written[0])
        for n in range(run)
    ]


def _loops(words: np.ndarray) -> tuple[int, int] | None:
    """The strides along both axes, if they are even."""
    down, across = (np.diff(words, axis=axis).ravel() for axis in (0, 1))
    if (down != down[:1]).any() or (across != across[:1]).any():
        return None
    return int(down[:1].sum()), int(across[:1].sum())


@cache
def copying_job(lanes: int, bits: int, fill: int) -> Job:
    """Passes a word on. Its window never moves, so only the instruction's strides count."""
    limits, zeros = Range(-1 << (bits - 1), (1 << (bits - 1)) - 1), np.zeros(lanes, np.int64)
    word = Value("word", (1, 1, lanes), limits)
    return Job(
        steps=(),
        inputs=(word,),
        output=word,
        action=Action.DEPTHWISE,
        window=Window((1, 1), (1, 1), stride=(0, 0)),
        fill=fill,
        sums=limits,
        bias=zeros,
        multiplier=zeros + 1,
        shift=zeros,
        rule=zeros + Rule.FLOOR,
        clamp=limits,
    )
