"""A schedule's instructions, summed up by layer for the reports and the testbench."""

from collections import defaultdict

from hwgen.mapping.engine.bands import Task
from hwgen.mapping.engine.plan import EngineLayer, StoredBand, StoredValue
from hwgen.mapping.engine.schedule import Schedule
from hwgen.mapping.engine.timing import Timing


def layers_of(schedule: Schedule, timing: Timing) -> tuple[EngineLayer, ...]:
    indices_of: dict[Task, list[int]] = defaultdict(list)
    for index, step in enumerate(schedule.instructions):
        indices_of[step.task].append(index)
    tasks_of, works = defaultdict(list), schedule.storage.tasks
    for task, work in works.items():
        if work.layer:
            tasks_of[work.layer.layer].append((task, work.layer))
    layers = []
    for name, tasks in tasks_of.items():
        indices = [index for task, _ in tasks for index in indices_of[task]]
        known = (t for t, job in tasks if job.output.name in schedule.parts.program.values)
        layers.append(
            EngineLayer(
                name=name,
                action=", ".join(dict.fromkeys(job.action.name.lower() for _, job in tasks)),
                macs=sum(job.macs * schedule.parts.turns(job) for _, job in tasks),
                busy=sum(timing.busy[index] for index in indices),
                waits=sum(timing.waits[index] for index in indices),
                values=tuple(_stored(schedule, task, indices_of[task]) for task in known),
            )
        )
    return tuple(layers)


def _stored(schedule: Schedule, task: Task, indices: list[int]) -> StoredValue:
    steps, tiles = schedule.instructions, len(schedule.tiles[task])
    tensor = schedule.parts.tensors[schedule.storage.tasks[task].value.name]
    positions = tensor.stored.size // tensor.stored.shape[-1] // task.rows
    bands = (
        StoredBand(
            schedule.place_in_frame(last), schedule.word_of(task, band.start), len(band) * positions
        )
        for last in indices[tiles - 1 :: tiles]
        for band in [steps[last].band]
    )
    return StoredValue(
        name=tensor.name,
        first_instruction=schedule.place_in_frame(indices[0], 0),
        bands=tuple(bands),
        row=tensor.row,
        limbs=tensor.limbs,
        signed=tensor.signed,
        offset=tensor.offset,
    )
