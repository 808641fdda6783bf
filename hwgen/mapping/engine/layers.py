"""A schedule's instructions, summed up by layer for the reports and the testbench."""

from collections import defaultdict

from hwgen.mapping.engine.jobs import stored_offset
from hwgen.mapping.engine.plan import EngineLayer, StoredBand
from hwgen.mapping.engine.schedule import Schedule
from hwgen.mapping.engine.timing import Timing


def layers_of(schedule: Schedule, timing: Timing) -> tuple[EngineLayer, ...]:
    steps, indices_of, layers = schedule.instructions, defaultdict(list), []
    for index, step in enumerate(steps):
        indices_of[step.task].append(index)
    for task, work in schedule.storage.tasks.items():
        if not (job := work.layer):
            continue
        indices, tiles = indices_of[task], len(schedule.tiles[task])
        positions = job.output.size // job.output.shape[-1] // task.rows
        bands = (
            StoredBand(last, steps[first].target, len(steps[first].band) * positions)
            for first, last in zip(indices[::tiles], indices[tiles - 1 :: tiles], strict=True)
        )
        layers.append(
            EngineLayer(
                name=job.layer,
                value=job.output.name,
                action=job.action.name.lower(),
                turn=work.turn,
                macs=job.macs,
                busy=sum(timing.busy[index] for index in indices),
                waits=sum(timing.waits[index] for index in indices),
                first_instruction=indices[0],
                bands=tuple(bands),
                offset=stored_offset(job.output.range, schedule.parts.bits),
            )
        )
    return tuple(layers)
