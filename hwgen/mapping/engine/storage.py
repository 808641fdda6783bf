"""The form in which tensors lie in an engine's words, and the tasks that make and read them."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hwgen.gateware.engine.spec import Action
from hwgen.integer.program import Value
from hwgen.mapping.engine.bands import Read, Task
from hwgen.mapping.engine.jobs import Job, Window
from hwgen.mapping.engine.partition import Loop, Partition
from hwgen.mapping.engine.pixels import with_merged_pixels
from hwgen.mapping.engine.vector.routine import Routine


class Work(NamedTuple):
    """What a task does. `job` is in the form that suits the array, and `layer` as it was."""

    action: Action
    value: Value
    port: int = 0
    job: Job | None = None
    layer: Job | Routine | None = None
    loop: Loop | None = None


class Storage:
    """A tensor takes whole words for each position. One that is `packed` takes only whole slices:
    it is received for convolutions alone, as a picture is. `tasks` are in the partition's order."""

    def __init__(self, parts: Partition, lanes: int, fan_in: int) -> None:
        self.parts, self.lanes, self.fan_in = parts, lanes, fan_in
        self._values = {name: parts.tensors[name].stored for name in parts.tensors}
        reading = [(self._root(value.name), job) for job in parts.jobs for value in job.inputs]
        others = {name for name, job in reading if job.action is not Action.CONVOLVE}
        self.packed = set(parts.received) - others
        readers = Counter([*(name for name, _ in reading), *map(self._root, parts.sent)])
        self._forms = {j: self._form(j, readers) for j in parts.jobs if isinstance(j, Job)}
        self.tasks: dict[Task, Work] = {}
        self._makers: dict[str, Task] = {}
        self._add_tasks()

    def stored(self, name: str) -> Value:
        return self._values[self._root(name)]

    def maker(self, name: str) -> Task:
        return self._makers[self._root(name)]

    def pitch(self, name: str) -> int:
        """The distance between two positions, in values."""
        row = self.stored(name).shape[-1]
        return row + -row % (self.fan_in if self._root(name) in self.packed else self.lanes)

    def room(self, name: str) -> int:
        """The values that a tensor takes, gaps included."""
        value = self.stored(name)
        return value.size // value.shape[-1] * self.pitch(name)

    def places(self, value: Value, channels: np.ndarray) -> np.ndarray:
        """Where the channels of a position lie, in values from its start."""
        row = self.stored(value.name).shape[-1]
        return channels // row * self.pitch(value.name) + channels % row

    def _root(self, name: str) -> str:
        return self.parts.tensors[name].name

    def _form(self, job: Job, readers: Counter[str]) -> Job:
        source, shape, root = job.inputs[0], job.output.shape, self._root(job.inputs[0].name)
        alone = readers[root] == job.groups == 1 and self._values[root].shape == source.shape
        if root in self.packed and alone:
            job = with_merged_pixels(job, self.lanes, self.fan_in)
            self._values[root] = replace(job.inputs[0], name=root)
        flat = 1, job.output.size // shape[-1]
        if len(shape) == 3 and source.shape == shape and job.window == Window(flat, flat):
            job = replace(job, window=Window((shape[0], shape[1]), (shape[0], shape[1])))
        return job

    def _add_tasks(self) -> None:
        """The ports are served in their order, and nothing starts before a frame does."""
        own: list[Task] = []
        for port, name in enumerate(self.parts.received):
            work = Work(Action.RECEIVE, self.parts.tensors[name].stored, port)
            own.append(self._add(work, whole=False, after=tuple(own[-1:])))
        first = own[0]
        for job in self.parts.jobs:
            if loop := self.parts.loops.get(job):
                own.append(self._add_in_loop(job, loop, own[-1]))
            elif isinstance(job, Job):
                own.append(self._add_job(job))
            else:
                own.append(self._add_routine(job, first))
        for port, name in enumerate(self.parts.sent):
            source = self.maker(name)
            after = tuple(own) if len(self.parts.sent) > 1 else ()
            task = Task(
                rows=source.rows, row_words=0, reads=(Read(source),), after=after, divisible=True
            )
            self.tasks[task] = Work(Action.SEND, replace(self.stored(name), name=name), port)
            own = [task]

    def _add_job(self, layer: Job) -> Task:
        job = self._forms[layer]
        banded, window = self._has_bands(job), job.window
        reads = self._whole(job.inputs)
        if banded:
            extent = (window.kernel[0] - 1) * window.dilation[0] + 1
            reads = tuple(
                Read(r.source, window.stride[0], window.padding[0], extent) for r in reads
            )
        work = Work(job.action, layer.output, job=job, layer=layer)
        return self._add(work, whole=not banded, reads=reads)

    def _add_routine(self, routine: Routine, first: Task) -> Task:
        """What the frame before has kept is there already."""
        reads = self._whole(value for value in routine.inputs if value.name in self._makers)
        work = Work(routine.action, routine.output, layer=routine)
        after = () if reads else (first,)
        return self._add(work, whole=True, reads=reads, after=after, kept=routine.kept)

    def _add_in_loop(self, layer: Job | Routine, loop: Loop, before: Task) -> Task:
        """Nothing comes between the tasks of a body, and what they read outlives the last turn."""
        job = self._forms[layer] if isinstance(layer, Job) else None
        work = Work(layer.action, layer.output, job=job, layer=layer, loop=loop)
        reads = self._whole(layer.inputs)
        after: tuple[Task, ...] = (before,)
        if layer in (loop.jobs[0], loop.jobs[-1]):
            wanted = (value for each in loop.jobs for value in each.inputs)
            made = self._whole(v for v in wanted if self._root(v.name) in self._makers)
            given = tuple(read for read in made if self.tasks[read.source].loop is not loop)
            if layer is loop.jobs[0]:
                after = tuple(read.source for read in given)
            else:
                reads += given
        if isinstance(layer, Routine) and layer.overwrites:
            self.tasks[task := Task(rows=1, row_words=0, reads=reads, after=after)] = work
            return task
        kept = isinstance(layer, Routine) and layer.kept
        return self._add(work, whole=True, reads=reads, after=after, kept=kept)

    def _whole(self, values: Iterable[Value]) -> tuple[Read, ...]:
        return tuple(Read(task, 0, 0, task.rows) for task in (self.maker(v.name) for v in values))

    def _has_bands(self, job: Job) -> bool:
        """Whether the rows of its window are those in which its tensors are stored."""
        shapes = [self.stored(value.name).shape[:-1] for value in job.inputs]
        return (
            all(shape == job.window.source for shape in shapes)
            and job.output.shape[:-1] == job.window.result
        )

    def _add(
        self,
        work: Work,
        *,
        whole: bool,
        after: tuple[Task, ...] = (),
        reads: tuple[Read, ...] = (),
        kept: bool = False,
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
            kept=kept,
        )
        self.tasks[task] = work
        return task
