"""A schedule as the words that an engine reads. `gateware.engine.spec` has their form."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from amaranth.lib.data import StructLayout

from hwgen.gateware.engine.spec import (
    BURST_WORDS,
    LOOPS,
    TABLE_ENTRY_BITS,
    TABLE_INDEX_BITS,
    WORD_BITS,
    Action,
    EngineSpec,
    words_of,
)
from hwgen.mapping.engine.jobs import Job
from hwgen.mapping.engine.schedule import Instruction, Schedule

_MASK = (1 << WORD_BITS) - 1


class RecordParts(NamedTuple):
    """In words: a whole record, its instruction with the check word, and one row of weights."""

    words: int
    head: int
    row: int


def record_parts(step: Instruction, spec: EngineSpec) -> RecordParts:
    head, constants, wide, short = _lengths(spec)
    row = wide if step.action is Action.CONVOLVE else short
    tables = step.has_tables << TABLE_INDEX_BITS
    payload = tables + constants + step.rows * row + 1 if step.job else 0
    return RecordParts(head + payload, head, row)


def record_words(schedule: Schedule, spec: EngineSpec) -> list[int]:
    return [record_parts(step, spec).words for step in schedule.instructions]


@lru_cache(maxsize=16)
def _lengths(spec: EngineSpec) -> tuple[int, int, int, int]:
    head, constants = spec.instruction_words + 1, spec.beats * spec.constant_words
    return head, constants, words_of(spec.row.size), spec.short_row_words


def image_words(schedule: Schedule, spec: EngineSpec) -> tuple[int, ...]:
    steps, layout = schedule.instructions, spec.instruction
    count = spec.instruction_words
    words = [1 + sum(record_words(schedule, spec))]
    checksum = _added(spec.identity, words[0])
    for step in steps:
        bits = _packed(layout, _fields(step, spec) | {"ends_image": step is steps[-1]})
        parts = [[(bits >> (WORD_BITS * index)) & _MASK for index in range(count)]]
        if step.job:
            parts.append(_payload(step, step.job, schedule, spec))
        for part in parts:
            for word in part:
                checksum = _added(checksum, word)
            words += [*part, checksum]
            checksum = _added(checksum, checksum)
    assert len(words) == words[0] >= BURST_WORDS
    return tuple(words)


def _added(checksum: int, word: int) -> int:
    return ((checksum << 1 & _MASK | checksum >> (WORD_BITS - 1)) + word) & _MASK


def _packed(layout: StructLayout, fields: Mapping[str, Any]) -> int:
    """Addresses and positions wrap around, as they do in the engine."""
    bits = 0
    for name, value in fields.items():
        field = layout[name]
        number = _packed(field.shape, value) if isinstance(value, dict) else int(value)
        bits |= (number & ((1 << field.width) - 1)) << field.offset
    return bits


def _fields(step: Instruction, spec: EngineSpec) -> dict[str, Any]:
    walk = {"source": step.source, "pause": step.pause(spec)}
    travelled = 0
    for loop, count, stride in reversed(list(zip(LOOPS, step.counts, step.strides, strict=True))):
        walk |= {f"{loop}_count": count - 2, f"{loop}_step": stride - travelled}
        travelled += (count - 1) * stride
    fields: dict[str, Any] = {
        "action": step.action,
        "port": step.port,
        "has_tables": step.has_tables,
        "packs": step.packs,
        "rows": step.rows,
        "target": step.target,
        "target_step": step.target_step,
        "walk": walk,
    }
    if job := step.job:
        for index, axis in enumerate("yx"):
            walk |= {
                f"{axis}_start": -job.window.padding[index],
                f"{axis}_stride": job.window.stride[index],
                f"{axis}_dilation": job.window.dilation[index],
                f"{axis}_size": job.window.source[index],
            }
        walk["y_start"] += step.band.start * job.window.stride[0]
        if spec.seams:
            walk |= {"seam": step.seam, "jump": step.jump}
        clamp = {"zero_point": job.zero_point, "low": job.clamp.low, "high": job.clamp.high}
        fields |= {"fill": job.fill, "clamp": clamp}
    return fields


def _payload(step: Instruction, job: Job, schedule: Schedule, spec: EngineSpec) -> list[int]:
    words = []
    if step.has_tables and job.tables is not None:
        # The array keeps the value that it read last in the low bits.
        words += _entries([(job.tables[::-1].T, TABLE_ENTRY_BITS)])
    columns = []
    for name, field in spec.channel:
        lanes = np.zeros(spec.lanes, np.int64)
        lanes[: len(step.channels)] = getattr(job, str(name))[step.channels]
        columns.append((lanes.reshape(spec.beats, spec.scalers), field.width))
    return words + _entries(columns) + _entries([(_rows(step, job, schedule), spec.weight_bits)])


def _rows(step: Instruction, job: Job, schedule: Schedule) -> np.ndarray:
    lanes, fan_in = schedule.lanes, schedule.fan_in
    if job.weights is None:
        return np.ones((1, lanes), np.int64)
    outputs, _, _, depth = job.weights.shape
    weights = job.weights[step.channels].reshape(len(step.channels), -1, depth)
    if job.action is not Action.CONVOLVE:
        return np.pad(weights[..., 0].T, ((0, 0), (0, lanes - len(weights)))).astype(np.int64)
    rows = np.zeros((weights.shape[1], len(step.slices) * fan_in, lanes), np.int64)
    for lane, channel in enumerate(step.channels):
        inputs = channel // (outputs // job.groups) * depth + np.arange(depth)
        places = schedule.places(job.inputs[0], inputs) - step.slices.start * fan_in
        rows[:, places, lane] = weights[lane]
    return rows.reshape(step.rows, fan_in * lanes)


def _entries(fields: list[tuple[np.ndarray, int]]) -> list[int]:
    """Each field is (entries, lanes) numbers and their width. Each entry starts a new word."""
    planes = [(numbers[..., None] >> np.arange(width)) & 1 for numbers, width in fields]
    bits = np.concatenate(planes, axis=-1).astype(np.uint8).reshape(len(planes[0]), -1)
    bits = np.pad(bits, ((0, 0), (0, -bits.shape[1] % WORD_BITS)))
    return np.packbits(bits.ravel(), bitorder="little").view("<u8").tolist()
