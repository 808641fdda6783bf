"""The instructions for an array of one size."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Self

import numpy as np

from hwgen.gateware.engine.spec import LONGEST_SCALE_RUN, Action, EngineSpec, Rule, word_delay
from hwgen.gateware.engine.vector_spec import Pace
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.mapping.engine.bands import Bands, Task
from hwgen.mapping.engine.codes import block_rows, with_decoder
from hwgen.mapping.engine.constants import least_widths
from hwgen.mapping.engine.jobs import Job
from hwgen.mapping.engine.partition import Partition
from hwgen.mapping.engine.placement import Placement
from hwgen.mapping.engine.storage import Storage, Work
from hwgen.mapping.engine.vector.records import VectorLoad, least_vector, records_of
from hwgen.mapping.engine.vector.routine import Routine
from hwgen.mapping.layout import ceil_div

_USUAL_WEIGHT_BITS = 8
_USUAL_COUNT_BITS, _USUAL_POSITION_BITS = 10, 8
_WORDS_PER_BLOCK = 512


@dataclass(frozen=True, eq=False, kw_only=True)
class Instruction:
    """`counts` and `strides` are those of the five loops, and addresses of reads are in slices.

    One that computes does the output `channels` of `job`, from the `slices` of each position.
    It makes or moves the rows `band` of `task`. The rows that it reads lie `jump` further from
    `seam` on. One of a routine has a `load` for the vector unit, or `copies` a tensor's words.
    Where several share one sum, `summed` has the slices of them all. Weights that can be short
    codes have `block_rows`. One in the body of a loop runs for so many `turns`.
    """

    action: Action
    value: Value
    task: Task
    band: range
    port: int = 0
    counts: tuple[int, ...]
    strides: tuple[int, ...] = (0,) * 5
    source: int = 0
    seam: int = 0
    jump: int = 0
    target: int = 0
    target_step: int = 1
    rows: int = 0
    forgets: bool = False
    borrows: bool = False
    load: VectorLoad | None = None
    copies: str = ""
    fills: str = ""
    has_tables: bool = False
    job: Job | None = None
    channels: range = field(default_factory=lambda: range(0))
    slices: range = field(default_factory=lambda: range(1))
    summed: range | None = None
    block_rows: int = 0
    turns: int = 1

    def scale_run(self, spec: EngineSpec) -> int:
        """The rows that share their blocks' scales, or 0 if the image has plain weights."""
        if not (self.block_rows and self.job and self.job.format and (code := spec.code)):
            return 0
        own = self.job.format.exponent_bits, self.job.format.mantissa_bits
        if own != (code.exponent_bits, code.mantissa_bits) or self.job.most_shift > code.most_scale:
            return 0
        return math.gcd(LONGEST_SCALE_RUN, self.block_rows, self.slices.start, len(self.slices))

    @property
    def continues(self) -> bool:
        return bool(self.summed and self.slices.stop < self.summed.stop)

    @property
    def can_split(self) -> bool:
        """Only the sums of a dense layer can wait in the accumulators."""
        dense = self.action is Action.CONVOLVE and self.counts[:-1] == (1, 1, 1, 1)
        return dense and not self.borrows

    @property
    def windows(self) -> int:
        return self.counts[0] * self.counts[1]

    @property
    def window_steps(self) -> int:
        return math.prod(self.counts[2:])

    def pause(self, spec: EngineSpec) -> int:
        """A short window waits for the scalers."""
        return max(0, spec.beats - self.window_steps) if self.job else 0


class Schedule:
    """Every tensor is whole, until `in_bands` says otherwise.

    `tiles` has the instructions of each task for all its rows, as if its tensors lay at address 0.
    """

    def __init__(self, parts: Partition, lanes: int, fan_in: int) -> None:
        self.parts, self.lanes, self.fan_in = parts, lanes, fan_in
        self.storage = Storage(parts, lanes, fan_in)
        self.places = self.storage.places
        self.tiles = {task: self._tiles(task, work) for task, work in self.storage.tasks.items()}
        self._follow(Placement(Bands(list(self.tiles), {}), seams=False))

    def in_bands(self, placement: Placement) -> Self:
        other = copy(self)
        other._follow(placement)
        return other

    def within_rows(self, most: int) -> Self:
        """Dense layers with longer sums take them in parts, two of which fit `most` rows."""

        def parts(tile: Instruction) -> Iterator[Instruction]:
            if tile.rows <= most or not tile.can_split:
                yield tile
                return
            length = ceil_div(tile.rows, ceil_div(tile.rows, max(1, most // 2)))
            for first in range(0, tile.rows, length):
                slices = tile.slices[first : first + length]
                own = {"slices": slices, "rows": len(slices), "counts": (1, 1, 1, 1, len(slices))}
                yield replace(tile, source=tile.source + first, summed=tile.slices, **own)  # type: ignore[arg-type]

        other = copy(self)
        other.tiles = {
            task: [part for tile in tiles for part in parts(tile)]
            for task, tiles in self.tiles.items()
        }
        return other.in_bands(self.placement)

    def word_of(self, task: Task, row: int = 0) -> int:
        return round(self._origin(task, row) + task.words(row))

    def address_of(self, name: str) -> int:
        """Of a whole tensor, in values."""
        return self.word_of(self.storage.maker(name)) * self.lanes

    @property
    def bodies(self) -> list[range]:
        """The places among the instructions of those of each loop."""
        loops = [self.storage.tasks[step.task].loop for step in self.instructions]
        runs = groupby(range(len(loops)), loops.__getitem__)
        return [range(own[0], own[-1] + 1) for loop, run in runs if loop for own in [list(run)]]

    def place_in_frame(self, index: int, turn: int = -1) -> int:
        """How many instructions run before the one at `index`, by default in its last turn."""
        place = index
        for body in self.bodies if self.parts.loops else ():
            turns = self.instructions[body.start].turns
            place += len(body) * (
                turn % turns if index in body else (turns - 1) * (index >= body.stop)
            )
        return place

    @property
    def loads(self) -> list[VectorLoad]:
        return [step.load for step in self.instructions if step.load]

    def vector_cycles(self, pace: Pace) -> int:
        return sum(step.load.cycles(pace) * step.turns for step in self.instructions if step.load)

    def least_spec(
        self, scalers: int, dsp_bits: tuple[int, int], beats: int = 1, *, banked: bool = False
    ) -> EngineSpec:
        """The smallest engine that runs these instructions. A vector unit takes `beats` a step."""
        steps = self.instructions
        jobs = {step.job for step in steps if step.job}
        weighed = [step.window_steps for step in steps if step.action is Action.WEIGH]
        actions = {job.action for job in jobs}
        weights = [Range.of(job.weights).signed_bits for job in jobs if job.weights is not None]
        # The accumulators are sized for a buffer of the largest weights, and a pool's are all 1.
        pooled = [ceil_div(s.window_steps, 1 << (_USUAL_WEIGHT_BITS - 1)) for s in steps if s.rows]
        spec = EngineSpec(
            lanes=self.lanes,
            fan_in=self.fan_in,
            scalers=scalers,
            value_bits=self.parts.bits,
            weight_bits=max([_USUAL_WEIGHT_BITS, *weights]),
            **least_widths(jobs, self.parts.bits),
            count_bits=max(max(step.counts) for step in steps).bit_length(),
            position_bits=max([1, *weighed, *(job.window.span for job in jobs)]).bit_length(),
            activation_words=self.placement.words,
            weight_rows=max(1, *pooled, *(step.rows for step in steps)),
            inlets=self.parts.ports[0],
            outlets=self.parts.ports[1],
            vector=least_vector(self.loads, Pace(beats, word_delay(banked=banked))),
            banked=banked,
            splits=any(step.summed for step in steps),
            weighs=bool(weighed),
            wraps=any(job.limbs > 1 for job in jobs),
            state=self.parts.program.carries_state,
            depthwise=bool(actions - {Action.CONVOLVE}),
            maximum=Action.MAXIMUM in actions,
            lookup=Action.LOOKUP in actions,
            ties=any((job.rule == Rule.HALF_EVEN).any() for job in jobs),
            dsp_bits=dsp_bits,
            seams=any(step.jump for step in steps),
            turn_bits=max(step.turns - 1 for step in steps).bit_length(),
        )
        return with_decoder(spec, jobs, self.parts.minifloat)

    def _follow(self, placement: Placement) -> None:
        self.placement, self.instructions = placement, list[Instruction]()
        loaded = None
        for task, rows in placement.bands.order:
            seams = {row for read in task.reads for row in placement.seams(read.source, rows)}
            cuts = sorted(seams) if task.divisible else []
            for first, end in pairwise([rows.start, *cuts, rows.stop]):
                for step in self._band(task, range(first, end)):
                    if step.action is Action.LOOKUP and loaded is not task:
                        step, loaded = replace(step, has_tables=True), task
                    self.instructions.append(step)

    def _band(self, task: Task, rows: range) -> Iterator[Instruction]:
        per_word, seam, jump, origins = self.lanes // self.fan_in, 0, 0, []
        if isinstance(self.storage.tasks[task].layer, Routine):
            yield from (self._placed(tile) for tile in self.tiles[task])
            return
        for read in task.reads:
            used = read.rows(rows)
            origins.append(round(self._origin(read.source, used.start) * per_word))
            for seam in self.placement.seams(read.source, used):
                jump = round(self._origin(read.source, seam) * per_word) - origins[0]
        held = task if task.row_words else task.reads[0].source
        target = self.word_of(held, rows.start)
        for tile in self.tiles[task]:
            counts, strides = tile.counts, tile.strides
            if len(rows) < task.rows:
                counts = len(rows), *counts[1:]
            if len(origins) > 1:  # the innermost loop goes from one input to the other
                strides = *strides[:-1], origins[1] - origins[0]
            yield replace(
                tile,
                band=rows,
                counts=counts,
                strides=strides,
                source=tile.source + sum(origins[:1]) + rows.start * strides[0],
                seam=seam,
                jump=jump,
                target=tile.target + target,
            )

    def _placed(self, tile: Instruction) -> Instruction:
        """One of a routine, whose tensors are whole."""
        if tile.load and tile.load.listing:
            return tile
        first = self.address_of(tile.copies) // self.fan_in if tile.copies else 0
        target = self.word_of(self.storage.maker(tile.fills) if tile.fills else tile.task)
        return replace(tile, source=tile.source + first, target=tile.target + target)

    def _origin(self, task: Task, row: int) -> float:
        """Where row 0 would lie, in words, if all rows were in the piece that holds `row`."""
        address, first = self.placement.piece(task, row)
        return address - task.words(first)

    def _tiles(self, task: Task, work: Work) -> list[Instruction]:
        name = work.value.name
        stored = self.storage.stored(name)
        whole = Instruction(
            action=work.action,
            value=work.value,
            task=task,
            band=range(task.rows),
            port=work.port,
            turns=work.loop.turns if work.loop else 1,
            counts=(
                task.rows,
                stored.size // stored.shape[-1] // task.rows,
                1,
                1,
                stored.shape[-1],
            ),
        )
        if isinstance(work.layer, Routine):
            return [replace(whole, **fields) for fields in records_of(work.layer, self.storage)]
        if not (job := work.job):
            return [whole]
        firsts = range(0, job.output.shape[-1], self.lanes)
        return [self._tile(whole, job, first) for first in firsts]

    def _tile(self, whole: Instruction, job: Job, first: int) -> Instruction:
        source, outputs, window = job.inputs[0], job.output.shape[-1], job.window
        channels = range(first, min(first + self.lanes, outputs))
        slices = range(first // self.fan_in, first // self.fan_in + 1)
        if job.action is Action.CONVOLVE:
            depth, per_group = source.shape[-1] // job.groups, outputs // job.groups
            ends = [first // per_group * depth, (channels[-1] // per_group + 1) * depth - 1]
            low, high = self.places(source, np.array(ends)) // self.fan_in
            slices = range(low, high + 1)
        across = self.storage.room(source.name) // math.prod(window.source) // self.fan_in
        down = across * window.source[1]
        last = np.array(source.shape[-1:]) - 1
        counts = *window.result, *window.kernel, max(len(slices), len(job.inputs))
        moves = window.stride, window.dilation
        return replace(
            whole,
            counts=counts,
            strides=(*(step for y, x in moves for step in (y * down, x * across)), 1),
            source=slices.start - down * window.padding[0] - across * window.padding[1],
            target=first // self.lanes,
            target_step=ceil_div(outputs, self.lanes),
            rows=1 if job.weights is None else math.prod(counts[2:]),
            job=job,
            channels=channels,
            block_rows=block_rows(job, self.places(source, last), self.fan_in),
            slices=slices,
        )


def rounded_up(least: EngineSpec) -> EngineSpec:
    """With the room that its memories have in any case, and counters that suit other models."""
    words = least.activation_words
    return replace(
        least,
        activation_words=words + -words % min(_WORDS_PER_BLOCK, 2 << (words - 1).bit_length()),
        weight_rows=1 << least.row_bits,
        count_bits=max(least.count_bits, _USUAL_COUNT_BITS),
        position_bits=max(least.position_bits, _USUAL_POSITION_BITS),
    )
