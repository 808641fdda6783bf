"""The form in which tensors lie in an engine's words, and the tasks that make and read them."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hwgen.gateware.engine.spec import Action
from hwgen.integer.program import Value
from hwgen.mapping.engine.bands import Read, Task
from hwgen.mapping.engine.jobs import Job, Window
from hwgen.mapping.engine.partition import Partition, Turn
from hwgen.mapping.engine.pixels import with_merged_pixels

_ON_MAPS = Action.CONVOLVE, Action.DEPTHWISE, Action.MAXIMUM, Action.LOOKUP


class Work(NamedTuple):
    """What a task does. `job` is in the form that suits the array, and `layer` as it was."""

    action: Action
    value: Value
    turn: int
    port: int = 0
    job: Job | None = None
    layer: Job | None = None


class Storage:
    """A tensor takes whole words for each position. One that is `packed` takes only whole slices:
    it is received for convolutions alone, as a picture is. `tasks` are in the partition's order."""

    def __init__(self, parts: Partition, lanes: int, fan_in: int) -> None:
        self.parts, self.lanes, self.fan_in = parts, lanes, fan_in
        self._values = dict(parts.program.values)
        self.packed = {name for turn in parts.turns for name in turn.received} - {
            value.name
            for job in parts.jobs
            if job.action is not Action.CONVOLVE
            for value in job.inputs
        }
        readers = Counter(value.name for job in parts.jobs for value in job.inputs)
        self._forms = {job: self._form(job, readers) for job in parts.jobs}
        self.tasks: dict[Task, Work] = {}
        self._makers: dict[str, Task] = {}
        self._ports: Counter[Action] = Counter()
        ended: tuple[Task, ...] = ()
        for number, turn in enumerate(parts.turns):
            ended = self._add_turn(number, turn, ended)

    def stored(self, name: str) -> Value:
        return self._values[self.parts.stored_as[name]]

    def maker(self, name: str) -> Task:
        return self._makers[self.parts.stored_as[name]]

    def pitch(self, name: str) -> int:
        """The distance between two positions, in values."""
        row = self.stored(name).shape[-1]
        return row + -row % (self.fan_in if name in self.packed else self.lanes)

    def room(self, name: str) -> int:
        """The values that a tensor takes, gaps included."""
        value = self.stored(name)
        return value.size // value.shape[-1] * self.pitch(name)

    def places(self, value: Value, channels: np.ndarray) -> np.ndarray:
        """Where the channels of a position lie, in values from its start."""
        row = self.stored(value.name).shape[-1]
        return channels // row * self.pitch(value.name) + channels % row

    def _form(self, job: Job, readers: Counter[str]) -> Job:
        if job.action not in _ON_MAPS:
            return job
        source, shape = job.inputs[0], job.output.shape
        if source.name in self.packed and readers[source.name] == job.groups == 1:
            job = with_merged_pixels(job, self.lanes, self.fan_in)
            self._values[source.name] = job.inputs[0]
        flat = 1, job.output.size // shape[-1]
        if len(shape) == 3 and source.shape == shape and job.window == Window(flat, flat):
            job = replace(job, window=Window((shape[0], shape[1]), (shape[0], shape[1])))
        return job

    def _add_turn(self, number: int, turn: Turn, ended: tuple[Task, ...]) -> tuple[Task, ...]:
        """Transfers keep their order, or the stages beside the engine could wait for each other."""
        own: list[Task] = []
        for name in turn.received:
            # An output of the stages before would be held up by a tensor that is taken slowly.
            whole = bool(self.parts.turns[number - 1].outputs)
            work = self._transfer(Action.RECEIVE, name, number)
            own.append(self._add(work, whole=whole, after=(*ended, *own[-1:])))
        for layer in turn.jobs:
            job = self._forms[layer]
            banded, window = self._has_bands(job), job.window
            reads = [
                Read(task, 0, 0, task.rows) for task in (self.maker(v.name) for v in job.inputs)
            ]
            if banded:
                extent = (window.kernel[0] - 1) * window.dilation[0] + 1
                reads = [Read(r.source, window.stride[0], window.padding[0], extent) for r in reads]
            work = Work(job.action, layer.output, number, job=job, layer=layer)
            own.append(self._add(work, whole=not banded, reads=tuple(reads), after=ended))
        early = len(turn.sent) == 1 and not turn.passed
        for name in turn.sent:
            source = self.maker(name)
            after = ended if early else (*ended, *own)
            task = Task(
                rows=source.rows, row_words=0, reads=(Read(source),), after=after, divisible=True
            )
            self.tasks[task] = self._transfer(Action.SEND, name, number)
            own.append(task)
        return tuple(own) or ended

    def _has_bands(self, job: Job) -> bool:
        """Whether the rows of its window are those in which its tensors are stored."""
        shapes = [self.stored(value.name).shape[:-1] for value in job.inputs]
        return (
            job.action in _ON_MAPS
            and all(shape == job.window.source for shape in shapes)
            and job.output.shape[:-1] == job.window.result
        )

    def _transfer(self, action: Action, name: str, turn: int) -> Work:
        self._ports[action] += 1
        return Work(action, self.parts.program.values[name], turn, self._ports[action] - 1)

    def _add(
        self, work: Work, *, whole: bool, after: tuple[Task, ...], reads: tuple[Read, ...] = ()
    ) -> Task:
        name = work.value.name
        rows = work.value.shape[0] if len(work.value.shape) == 3 else 1
        row = self.room(name) // rows
        task = self._makers[name] = Task(
            rows=rows,
            row_words=row / self.lanes,
            granule=rows if whole else self.lanes // math.gcd(row, self.lanes),
            reads=reads,
            after=after,
            divisible=not whole and work.action is Action.LOOKUP,
            windowed=not whole and len(reads) == 1,
        )
        self.tasks[task] = work
        return task
