"""The instructions for an array of one size, and where each tensor lies in the activations."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from hwgen.gateware.engine.spec import Action, EngineSpec, Rule
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.mapping.engine.jobs import Job
from hwgen.mapping.engine.partition import Partition
from hwgen.mapping.layout import ceil_div

_USUAL_WEIGHT_BITS, _USUAL_BITS = 8, 32
_USUAL_COUNT_BITS, _USUAL_POSITION_BITS = 10, 8
_WORDS_PER_BLOCK = 512


@dataclass(frozen=True, eq=False, kw_only=True)
class Instruction:
    """`counts` and `strides` are those of the five loops, and addresses of reads are in slices.

    One that computes does the output `channels` of `job`, from the `slices` of each position.
    """

    action: Action
    value: Value
    turn: int
    port: int = 0
    counts: tuple[int, ...]
    strides: tuple[int, ...] = (0,) * 5
    source: int = 0
    target: int
    target_step: int = 1
    rows: int = 0
    packs: bool = False
    job: Job | None = None
    channels: range = field(default_factory=lambda: range(0))
    slices: range = field(default_factory=lambda: range(1))

    @property
    def windows(self) -> int:
        return self.counts[0] * self.counts[1]

    @property
    def window_steps(self) -> int:
        return math.prod(self.counts[2:])

    @property
    def has_tables(self) -> bool:
        return self.action is Action.LOOKUP and self.channels.start == 0

    def pause(self, spec: EngineSpec) -> int:
        """A short window waits for the scalers."""
        return max(0, spec.beats - self.window_steps) if self.job else 0


class Schedule:
    """A tensor takes whole words for each position. `addresses` has its first word.

    One that is received for convolutions alone, as a picture is, takes only whole slices.
    """

    def __init__(self, parts: Partition, lanes: int, fan_in: int) -> None:
        self.parts, self.lanes, self.fan_in = parts, lanes, fan_in
        self._values = parts.program.values
        self._packed = {name for turn in parts.turns for name in turn.received} - {
            value.name
            for job in parts.jobs
            if job.action is not Action.CONVOLVE
            for value in job.inputs
        }
        self.addresses = self._allocate()
        self.instructions: list[Instruction] = []
        ports = {Action.RECEIVE: 0, Action.SEND: 0}

        def move(action: Action, names: list[str], turn: int) -> None:
            for name in names:
                self.instructions.append(self._move(action, name, turn, ports[action]))
                ports[action] += 1

        for number, turn in enumerate(parts.turns):
            move(Action.RECEIVE, turn.received, number)
            for job in turn.jobs:
                firsts = range(0, job.output.shape[-1], lanes)
                self.instructions += [self._tile(job, first, number) for first in firsts]
            move(Action.SEND, turn.sent, number)
        self._ports = ports

    def stored(self, name: str) -> Value:
        return self._values[self.parts.stored_as[name]]

    def words(self, name: str) -> int:
        return ceil_div(self._room(name), self.lanes)

    def places(self, value: Value, channels: np.ndarray) -> np.ndarray:
        """Where the channels of a position lie, in values from its start."""
        row = self.stored(value.name).shape[-1]
        return channels // row * self._pitch(value.name) + channels % row

    def least_spec(self, scalers: int, dsp_bits: tuple[int, int]) -> EngineSpec:
        """The smallest engine that runs these instructions."""
        jobs, steps = self.parts.jobs, self.instructions
        actions = {job.action for job in jobs}
        weights = [Range.of(job.weights).signed_bits for job in jobs if job.weights is not None]
        # The accumulators are sized for a buffer of the largest weights, and a pool's are all 1.
        pooled = max(
            ceil_div(step.window_steps, 1 << (_USUAL_WEIGHT_BITS - 1))
            for step in steps
            if step.rows
        )
        return EngineSpec(
            lanes=self.lanes,
            fan_in=self.fan_in,
            scalers=scalers,
            value_bits=self.parts.bits,
            weight_bits=max([_USUAL_WEIGHT_BITS, *weights]),
            sum_bits=max(_USUAL_BITS, *(job.sums.signed_bits for job in jobs)),
            multiplier_bits=max(_USUAL_BITS, *(Range.of(j.multiplier).signed_bits for j in jobs)),
            count_bits=max(max(step.counts) for step in steps).bit_length(),
            position_bits=max(job.window.span for job in jobs).bit_length(),
            activation_words=max(start + self.words(n) for n, start in self.addresses.items()),
            weight_rows=max(pooled, *(step.rows for step in steps)),
            receivers=self._ports[Action.RECEIVE],
            senders=self._ports[Action.SEND],
            depthwise=actions != {Action.CONVOLVE},
            maximum=Action.MAXIMUM in actions,
            lookup=Action.LOOKUP in actions,
            ties=any((job.rule == Rule.HALF_EVEN).any() for job in jobs),
            dsp_bits=dsp_bits,
        )

    def _pitch(self, name: str) -> int:
        """The distance between two positions, in values."""
        row = self.stored(name).shape[-1]
        return row + -row % (self.fan_in if name in self._packed else self.lanes)

    def _room(self, name: str) -> int:
        value = self.stored(name)
        return value.size // value.shape[-1] * self._pitch(name)

    def _allocate(self) -> dict[str, int]:
        """The largest tensor first, each at the lowest address that is free while it lives."""
        uses: list[list[str]] = []
        for turn in self.parts.turns:
            uses += [[name] for name in turn.received]
            uses += [[value.name for value in (*job.inputs, job.output)] for job in turn.jobs]
            uses += [[name] for name in turn.sent]
        lives: dict[str, tuple[int, int]] = {}
        for time, names in enumerate(uses):
            for name in (self.parts.stored_as[name] for name in names):
                lives[name] = lives.get(name, (time,))[0], time
        addresses: dict[str, int] = {}
        for name in sorted(lives, key=self.words, reverse=True):
            (born, dies), address = lives[name], 0
            for other in sorted(addresses, key=addresses.__getitem__):
                meets = lives[other][0] <= dies and born <= lives[other][1]
                if meets and addresses[other] < address + self.words(name):
                    address = max(address, addresses[other] + self.words(other))
            addresses[name] = address
        return addresses

    def _move(self, action: Action, name: str, turn: int, port: int) -> Instruction:
        stored = self.stored(name)
        return Instruction(
            action=action,
            value=self._values[name],
            turn=turn,
            port=port,
            packs=name in self._packed,
            counts=(1, stored.size // stored.shape[-1], 1, 1, stored.shape[-1]),
            target=self.addresses[stored.name],
        )

    def _tile(self, job: Job, first: int, turn: int) -> Instruction:
        source, outputs, per_word = job.inputs[0], job.output.shape[-1], self.lanes // self.fan_in
        channels = range(first, min(first + self.lanes, outputs))
        slices = range(first // self.fan_in, first // self.fan_in + 1)
        if job.action is Action.CONVOLVE:
            depth, per_group = source.shape[-1] // job.groups, outputs // job.groups
            ends = [first // per_group * depth, (channels[-1] // per_group + 1) * depth - 1]
            low, high = self.places(source, np.array(ends)) // self.fan_in
            slices = range(low, high + 1)
        starts = [self.addresses[self.stored(v.name).name] * per_word for v in job.inputs]
        window = job.window
        across = self._room(source.name) // math.prod(window.source) // self.fan_in
        pitches = across * window.source[1], across
        counts = [*window.result, *window.kernel, len(slices)]
        strides = [*np.multiply(pitches, window.stride), *np.multiply(pitches, window.dilation), 1]
        if len(starts) > 1:  # the innermost loop goes from one input to the other
            counts[-1], strides[-1] = 2, starts[1] - starts[0]
        return Instruction(
            action=job.action,
            value=job.output,
            turn=turn,
            counts=tuple(map(int, counts)),
            strides=tuple(map(int, strides)),
            source=int(starts[0] + slices.start - np.dot(pitches, window.padding)),
            target=self.addresses[job.output.name] + first // self.lanes,
            target_step=ceil_div(outputs, self.lanes),
            rows=1 if job.weights is None else math.prod(counts[2:]),
            job=job,
            channels=channels,
            slices=slices,
        )


def rounded_up(least: EngineSpec) -> EngineSpec:
    """With the room that its memories have in any case, and counters that suit other models."""
    words = least.activation_words
    return replace(
        least,
        activation_words=words + -words % min(_WORDS_PER_BLOCK, 2 << (words - 1).bit_length()),
        weight_rows=2 << least.row_bits,
        count_bits=max(least.count_bits, _USUAL_COUNT_BITS),
        position_bits=max(least.position_bits, _USUAL_POSITION_BITS),
    )
