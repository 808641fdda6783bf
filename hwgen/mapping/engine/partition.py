"""Which steps the array runs, which the vector unit, and the tensors that lie between them."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from hwgen.gateware.engine.spec import Action, EngineSpec, PortSpec
from hwgen.graph import NameManager, Shape
from hwgen.integer.primitives import (
    Concat,
    Conv,
    Decode,
    Encode,
    History,
    Primitive,
    Rearrange,
    Recall,
    Rescale,
    Reshape,
)
from hwgen.integer.program import Port, Program, Value
from hwgen.mapping.engine.codes import can_code, usual_minifloat
from hwgen.mapping.engine.jobs import Job, job_of, wide_job_of
from hwgen.mapping.engine.on_the_way import steps_on_the_way
from hwgen.mapping.engine.products import Product, with_array_products
from hwgen.mapping.engine.stepping import in_single_steps
from hwgen.mapping.engine.turns import Overwrite, PutTurn, TakeTurn
from hwgen.mapping.engine.vector.routine import Routine
from hwgen.mapping.engine.vector.tensors import Tensor
from hwgen.mapping.layout import Layout
from hwgen.mapping.ports import PortStyle, lane_bits
from hwgen.support.errors import InputError

VALUE_WIDTHS = (8, 16)
_WORTH_WIDER_VALUES = 1.25
_PRODUCTS_PER_STEP = 16
"""A modest array does so many while the vector unit takes a step."""

_WHOLE_BITS = 62
_LONGEST_ROW, _FEW_CHANNELS = 512, 7

Coder = TypeVar("Coder", Decode, Encode)
Ports = tuple[tuple[PortSpec, ...], tuple[PortSpec, ...]]


@dataclass(frozen=True, eq=False)
class Loop:
    """Its `jobs` run for so many `turns`."""

    jobs: tuple[Job | Routine, ...]
    turns: int


class Partition:
    """For an engine with values of `bits` and these `ports`, which is `without` some actions.

    `tensors` has, for each value in the engine's memory, the tensor whose words hold it: a reshape
    moves nothing. `received` and `sent` name the ports' values. If the program's loops are
    `rolled`, `loops` has the one of each job in a body.
    """

    def __init__(
        self,
        program: Program,
        bits: int,
        ports: Ports,
        without: Collection[Action] = (),
        *,
        rolled: bool = False,
        built: EngineSpec | None = None,
    ) -> None:
        self.program, self.bits, self.ports, self.without = program, bits, ports, without
        self._steps, bodies = in_single_steps(program, rolled=rolled)
        self.minifloat = built.minifloat if built else usual_minifloat(program)
        if Action.WEIGH not in without:
            self._steps = with_array_products(self._steps, bits)
        self._values, self._readers = dict(self._steps.values), self._steps.readers()
        self._names = NameManager(self._values)
        self._sent_bits = {p.value: s.lane_bits for p, s in self._with_specs(program.outputs, 1)}
        self._makers = {step.output: step for step in self._steps.steps}
        self._array = self._array_jobs()
        on_array = {step for job in self._array.values() for step in job.steps}
        self._made_by = steps_on_the_way(self._steps, on_array, program.values, bits)
        self._kept: dict[str, str] = {}
        self._copies: dict[tuple[str, int, Shape], str] = {}
        self.tensors: dict[str, Tensor] = {}
        self.jobs: list[Job | Routine] = []
        inputs = self._with_specs(program.inputs, 0)
        self.received = [self._store(port.value, spec.lane_bits).name for port, spec in inputs]
        fused = {step for job in self._array.values() for step in job.steps[1:]}
        body_of = {step: body for body in bodies for step in body.steps}
        self.loops: dict[Job | Routine, Loop] = {}
        for body, steps in groupby(self._steps.steps, body_of.get):
            first = len(self.jobs)
            for step in steps:
                if step not in fused and step.output not in self._made_by:
                    self._place(step)
            if body:
                self._close_loop(first, body.turns)
        for step in self._steps.steps:
            if isinstance(step, Recall) and step.carries:
                self._remember(step)
        outputs = self._with_specs(program.outputs, 1)
        self.sent = [self._to_send(port.value, spec.lane_bits) for port, spec in outputs]
        if not self.jobs:
            raise InputError(
                "This model's outputs are its inputs as they are, so an engine would have nothing "
                "to do. Use --architecture stream."
            )

    def turns(self, job: Job | Routine) -> int:
        """How often it runs in a frame."""
        return self.loops[job].turns if job in self.loops else 1

    @property
    def macs(self) -> int:
        """Those of the array."""
        return sum(job.macs * self.turns(job) for job in self.jobs if isinstance(job, Job))

    @property
    def actions(self) -> set[Action]:
        weighs = any(isinstance(step, Product) for step in self._steps.steps)
        return {job.action for job in self.jobs} | ({Action.WEIGH} if weighs else set())

    @property
    def effort(self) -> int:
        """The frame's work, in the time of the array's products."""
        return sum(
            self.turns(job)
            * (job.macs * job.limbs if isinstance(job, Job) else _PRODUCTS_PER_STEP * job.steps)
            for job in self.jobs
        )

    @property
    def has_wide_convolutions(self) -> bool:
        """Whether the values of any are too wide for the array to rescale, or even to read."""
        convolutions = (step for step in self._steps.steps if isinstance(step, Conv))
        narrow = {step for job in self._array.values() if job.limbs == 1 for step in job.steps}
        return not narrow.issuperset(convolutions)

    def _with_specs(self, ports: tuple[Port, ...], side: int) -> list[tuple[Port, PortSpec]]:
        return list(zip(ports, self.ports[side], strict=True))

    def _array_jobs(self) -> dict[Primitive, Job]:
        """By their first steps. A tensor of one channel would take a word for each value."""
        jobs, made = dict[Primitive, Job](), set[str]()
        for step in self._steps.steps:
            if isinstance(step, TakeTurn | PutTurn | Overwrite):
                continue
            if step.output in made or not step.inputs or self._coder(step, Decode):
                continue
            decode = self._coder(self._makers.get(step.inputs[0]), Decode)
            read = (decode or step).inputs
            fits = all(self._values[name].shape[-1:] > (1,) or name in made for name in read)
            job = self._job_of(step, decode) if fits or isinstance(step, Conv) else None
            if job and job.action not in self.without:
                jobs[job.steps[0]] = job
                made.update(each.output for each in job.steps)
        return jobs

    def _job_of(self, step: Primitive, decode: Decode | None) -> Job | None:
        """With as many of the steps after it as the array can take."""
        reader = self._only_reader(step)
        for rescale in (reader, None) if isinstance(reader, Rescale) else (None,):
            last = self._coder(self._only_reader(rescale or step), Encode)
            for encode in (last, None) if last else (None,):
                around: dict[str, Any] = {"decode": decode, "encode": encode}
                if job := job_of(self._steps, step, rescale, self.bits, **around):
                    return job
        if not isinstance(step, Conv):
            return None
        return wide_job_of(self._steps, step, self._tensor(step.output).stored, self.bits, decode)

    def _only_reader(self, step: Primitive) -> Primitive | None:
        reader, *others = self._readers[step.output] or [None]
        return None if others else reader

    def _coder(self, step: Primitive | None, kind: type[Coder]) -> Coder | None:
        if not (isinstance(step, kind) and can_code(self._steps, step, self.minifloat, self.bits)):
            return None
        return step if kind is Encode or self._only_reader(step) else None

    def _place(self, step: Primitive) -> None:
        if isinstance(step, Rescale) and (alias := self._alias(step)):
            self.tensors[step.output] = alias
        elif job := self._array.get(step):
            inputs = tuple(self._for_array(value, job) for value in job.inputs)
            self.jobs.append(replace(job, inputs=inputs))
            made = (
                self._tensor(job.output.name) if job.limbs > 1 else Tensor.of(job.output, self.bits)
            )
            self.tensors[made.name] = made
        elif isinstance(step, Reshape):
            self.tensors[step.output] = self.tensors[step.inputs[0]]
        elif isinstance(step, Overwrite):
            self._add_routine(step, self.tensors[step.inputs[0]])
        else:
            if isinstance(step, Recall) and step.carries:
                self._store(kept := self._copy_of(step.output))
                step = replace(step, inputs=(kept,))
                self._kept[step.output] = kept
            lasts = isinstance(step, History | PutTurn)
            self._add_routine(step, self._store(step.output), kept=lasts)

    def _close_loop(self, first: int, turns: int) -> None:
        """The jobs from `first` on are a body. Its constants are brought before it."""
        jobs = self.jobs[first:]
        bringing = [job for job in jobs if isinstance(job, Routine) and job.brings]
        loop = Loop(tuple(job for job in jobs if job not in bringing), turns)
        self.jobs[first:] = *bringing, *loop.jobs
        self.loops |= dict.fromkeys(loop.jobs, loop)

    def _alias(self, step: Rescale) -> Tensor | None:
        """Its result if that has the words of its input, as when int8 becomes uint8."""
        source, job = self.tensors.get(step.inputs[0]), self._array.get(step)
        if not source or source.limbs > 1 or np.ptp(step.offset) or (job and len(job.steps) > 1):
            return None
        values, moved = self._values[step.inputs[0]].range, int(step.offset.max()) + step.zero_point
        result = replace(source, range=self._values[step.output].range)
        is_plain = (step.multiplier == 1 << step.shift).all() and step.shift.max() < _WHOLE_BITS
        is_inside = step.low <= values.low + moved and values.high + moved <= step.high
        fits = result.range.bits <= self.bits and result.offset - source.offset == moved
        return result if is_plain and is_inside and fits else None

    def _remember(self, step: Recall) -> None:
        """The recalled value is named as an input, so that this comes after its making."""
        kept = self._kept[step.output]
        copy = Reshape(name=step.name, inputs=(step.feedback, step.output), output=kept)
        self._add_routine(copy, self.tensors[kept], kept=True)

    def _add_routine(self, step: Primitive, result: Tensor, *, kept: bool = False) -> None:
        made_by, tensors, wanted = {}, {}, list(step.inputs)
        for name in wanted:
            if name in self._made_by:
                made_by[name] = self._made_by[name]
                wanted += made_by[name].inputs
            else:
                tensors[name] = self.tensors[name]
        routine = Routine(
            layer=step.name,
            result=result,
            step=step,
            values=self._values,
            tensors=tensors,
            made_by=made_by,
            kept=kept,
        )
        for constants in routine.constants:
            if constants.tensor.name not in self.tensors:
                self.tensors[constants.tensor.name] = constants.tensor
                self.jobs.append(
                    Routine(layer=step.name, result=constants.tensor, brings=constants)
                )
        self.jobs.append(routine)

    def _store(self, name: str, number_bits: int = 0, shape: Shape = ()) -> Tensor:
        """A tensor in the shape in which the array will read it, or else with few gaps."""
        read = (view for view in self._views(name) if self._array.keys() & self._readers_of(view))
        shape = shape or next((self._values[view].shape for view in read), ())
        if any(isinstance(s, Product) for s in (self._makers.get(name), *self._readers_of(name))):
            shape = self._values[name].shape
        shape = shape or self._moved_shape(name) or _gapless(self._values[name].size)
        self.tensors[name] = self._tensor(name, number_bits, shape)
        return self.tensors[name]

    def _tensor(self, name: str, number_bits: int = 0, shape: Shape = ()) -> Tensor:
        """One that is sent has the width of its port."""
        value = self._values[name]
        number_bits = number_bits or max(self._sent_bits.get(v, 0) for v in self._views(name))
        return Tensor.of(replace(value, shape=shape or value.shape), self.bits, number_bits)

    def _views(self, name: str) -> list[str]:
        views = [name]
        for view in views:
            views += [step.output for step in self._readers_of(view) if isinstance(step, Reshape)]
        return views

    def _readers_of(self, name: str) -> list[Primitive | None]:
        return self._readers.get(name, [])

    def _moved_shape(self, name: str) -> Shape:
        """Channels stay channels where a tensor is only moved, so that whole words can move."""
        shape, maker = self._values[name].shape, self._makers.get(name)
        moves = isinstance(maker, Concat | History | Rearrange) or any(
            isinstance(reader, Concat | History | Rearrange) for reader in self._readers_of(name)
        )
        return shape if moves and shape[-1:] > (_FEW_CHANNELS,) else ()

    def _for_array(self, value: Value, job: Job) -> Value:
        """A convolution can also read several positions as one, as after flattening a map."""
        tensor, row = self.tensors[value.name], value.shape[-1]
        whole = row == tensor.row or (job.action is Action.CONVOLVE and not row % tensor.row)
        if whole and tensor.is_coded_as(Tensor.of(value, self.bits)):
            return value
        name = self._rearranged(value.name, job.layer, self.bits, value.shape)
        return replace(value, name=name)

    def _to_send(self, name: str, number_bits: int) -> str:
        tensor, value = self.tensors[name], self._values[name]
        if tensor.is_coded_as(Tensor.of(replace(value, shape=(1,)), self.bits, number_bits)):
            return name
        return self._rearranged(name, name, number_bits, _gapless(value.size))

    def _rearranged(self, name: str, layer: str, number_bits: int, shape: Shape) -> str:
        if (key := (name, number_bits, shape)) not in self._copies:
            copy = self._copies[key] = self._copy_of(name)
            step = Reshape(name=layer, inputs=(name,), output=copy)
            self._add_routine(step, self._store(copy, number_bits, shape))
        return self._copies[key]

    def _copy_of(self, name: str) -> str:
        copy = self._names.claim(f"{name}.copy")
        self._values[copy] = replace(self._values[name], name=copy)
        return copy


def _gapless(size: int) -> Shape:
    row = math.gcd(size, _LONGEST_ROW)
    return (1, size // row, row) if row >= _LONGEST_ROW // 8 else (1, 1, size)


def ports_of(program: Program, style: PortStyle) -> Ports:
    """An engine takes one value at a time, so that is a port's width unless the user chose one."""

    def spec(port: Port) -> PortSpec:
        value = program.values[port.value]
        layout = style.layout(program, port, Layout(value.size, value.size, 1))
        video = style.framing == "video"
        return PortSpec(
            lanes=int(layout.lanes),
            lane_bits=lane_bits(value.range),
            framing=style.framing,
            line=int(layout.row) * video,
            lines=int(layout.rows) * video,
        )

    return tuple(map(spec, program.inputs)), tuple(map(spec, program.outputs))


def partition(
    program: Program,
    style: PortStyle | None = None,
    without: Collection[Action] = (),
    *,
    rolled: bool = False,
) -> Partition:
    """With the narrower values, unless wider ones save much time."""
    ports = ports_of(program, style or PortStyle())
    narrow = Partition(program, VALUE_WIDTHS[0], ports, without, rolled=rolled)
    if not narrow.has_wide_convolutions:
        return narrow
    wide = Partition(program, VALUE_WIDTHS[1], ports, without, rolled=rolled)
    return wide if narrow.effort > _WORTH_WIDER_VALUES * wide.effort else narrow
