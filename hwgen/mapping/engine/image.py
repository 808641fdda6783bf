"""A schedule as the words that an engine reads. `gateware.engine.spec` has their form."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from amaranth.lib.data import StructLayout

from hwgen.gateware.engine.array import multiply_array
from hwgen.gateware.engine.spec import (
    BURST_WORDS,
    LOOPS,
    TABLE_ENTRY_BITS,
    TABLE_INDEX_BITS,
    TRANSFER,
    WORD_BITS,
    Action,
    EngineSpec,
    words_of,
)
from hwgen.gateware.memory.passes import image_head
from hwgen.gateware.products import ExactDigits
from hwgen.mapping.engine.codes import elements_and_shifts
from hwgen.mapping.engine.constants import constants_of
from hwgen.mapping.engine.jobs import Job
from hwgen.mapping.engine.schedule import Instruction, Schedule
from hwgen.support.errors import CheckError

_BODY_GRANULE = 64
_WEIGHED = attrgetter("job", "channels", "slices", "summed", "block_rows", "borrows", "has_tables")
"""All that an instruction's payload depends on. The bands of a layer repeat it."""


class Record(NamedTuple):
    """Lengths in words of 64 bits: in all, of the instruction with its check, and of one row."""

    words: int
    head: int
    row: float


def record_parts(step: Instruction, spec: EngineSpec) -> Record:
    head, constants, wide, short, tables = _sizes(spec)
    if step.load and spec.vector:
        data = step.load.words(spec.vector_pace) * WORD_BITS // spec.word_bits
        return Record(head + _checked(data, spec), head, 0)
    if not step.job:
        return Record(head, head, 0)
    row = 0 if step.borrows else wide if step.action is Action.CONVOLVE else short
    shifts = 0
    if run := step.scale_run(spec):
        row, shifts = spec.coded_words[0], step.rows // run * spec.coded_words[1]
    payload = _checked(step.has_tables * tables + constants + step.rows * row + shifts, spec)
    return Record(head + payload, head, row * spec.word_bits / WORD_BITS)


@lru_cache(maxsize=16)
def _sizes(spec: EngineSpec) -> tuple[int, ...]:
    """That of a head in words of 64 bits, and the others in the loader's words."""
    return (
        _checked(spec.words_of(spec.instruction.size), spec),
        spec.beats * spec.words_of(spec.constants.size),
        spec.words_of(spec.row.size),
        spec.short_row_words,
        spec.words_of(2 * TABLE_ENTRY_BITS) << TABLE_INDEX_BITS,
    )


def record_words(schedule: Schedule, spec: EngineSpec) -> list[int]:
    return [record_parts(step, spec).words for step in schedule.instructions]


def with_room_for_loops(spec: EngineSpec, schedule: Schedule) -> EngineSpec:
    """With a memory that holds the longest body."""
    if not spec.turn_bits:
        return spec
    bodies = (schedule.instructions[body.start : body.stop] for body in schedule.bodies)
    longest = max((sum(record_parts(s, spec).words for s in body) for body in bodies), default=0)
    return replace(spec, body_words=longest + -longest % _BODY_GRANULE)


def image_words(schedule: Schedule, spec: EngineSpec) -> tuple[int, ...]:
    steps, layout, size = schedule.instructions, spec.instruction, spec.word_bits
    length = 1 + sum(record_words(schedule, spec))
    marks = {body.start - 1: 0 for body in schedule.bodies}
    marks |= {body[-1]: steps[body[-1]].turns - 1 for body in schedule.bodies}
    parts, restarts = list[list[int]](), set()
    payloads: dict[tuple[object, ...], list[int]] = {}
    for index, step in enumerate(steps):
        fields = _fields(step, schedule, spec) | {"ends_image": step is steps[-1]}
        if index - 1 in marks:
            restarts.add(len(parts))
        if index in marks:
            fields |= {"bounds_body": 1, "repeats": marks[index]}
        bits = _packed(layout, fields)
        parts.append(_split(bits, layout.size, size))
        if step.job:
            if (key := _WEIGHED(step)) not in payloads:
                payloads[key] = _payload(step, step.job, schedule, spec)
            parts.append(payloads[key])
        elif step.load and spec.vector:
            data = step.load.data(spec.vector_pace, schedule.address_of)
            parts.append(np.frombuffer(data, f"<u{size // 8}").tolist())
    contents = b"".join(np.array(part, "<u8").tobytes() for part in parts)
    words = _split(image_head(length, contents), WORD_BITS, size)
    checksum = _summed(spec.identity, words, spec)
    for index, part in enumerate(parts):
        checksum = _summed(spec.identity if index in restarts else checksum, part, spec)
        words += part
        for _ in range(_checked(len(part), spec) * WORD_BITS // size - len(part)):
            words.append(checksum % (1 << size))
            checksum = _summed(checksum, words[-1:], spec)
    image = np.array(words, f"<u{size // 8}").view("<u8").tolist()
    assert len(image) == length
    if length < BURST_WORDS:  # a reader asks for a burst before it knows the image's length
        raise CheckError("This model is too small for an engine. Use --architecture stream.")
    return tuple(image)


def _checked(words: int, spec: EngineSpec) -> int:
    """So many of the loader's words and their check, in words of 64 bits."""
    return words_of((words + spec.words_of(spec.checksum_bits)) * spec.word_bits)


def _split(number: int, bits: int, size: int) -> list[int]:
    return [(number >> low) % (1 << size) for low in range(0, bits, size)]


def _summed(checksum: int, words: list[int], spec: EngineSpec) -> int:
    return _rotated_sum(checksum, words, spec.checksum_bits, spec.checksum_rotation)


def checked_words(payload: list[int], identity: int) -> list[int]:
    """The image of a loadable stream design: its head, `payload` and a check word."""
    words = [image_head(len(payload) + 2, np.array(payload, "<u8").tobytes()), *payload]
    return [*words, _rotated_sum(identity, words, WORD_BITS, 1)]


def _rotated_sum(checksum: int, words: list[int], bits: int, left: int) -> int:
    mask, right = (1 << bits) - 1, bits - left
    for word in words:
        checksum = ((checksum << left | checksum >> right) + word) & mask
    return checksum


def _packed(layout: StructLayout, fields: Mapping[str, Any]) -> int:
    """Addresses and positions wrap around, as they do in the engine."""
    bits = 0
    for name, value in fields.items():
        field = layout[name]
        number = _packed(field.shape, value) if isinstance(value, dict) else int(value)
        bits |= (number & ((1 << field.width) - 1)) << field.offset
    return bits


def _fields(step: Instruction, schedule: Schedule, spec: EngineSpec) -> dict[str, Any]:
    walk = {"source": step.source, "pause": step.pause(spec)}
    travelled = 0
    for loop, count, stride in reversed(list(zip(LOOPS, step.counts, step.strides, strict=True))):
        walk |= {f"{loop}_count": count - 2, f"{loop}_step": stride - travelled}
        travelled += (count - 1) * stride
    fields: dict[str, Any] = {
        "action": step.action,
        "port": step.port,
        "has_tables": step.has_tables,
        "forgets": step.forgets,
        "continues": step.continues,
        "borrows": step.borrows,
        "rows": step.rows,
        "target": step.target,
        "target_step": step.target_step,
        "walk": walk,
    }
    if run := step.scale_run(spec):
        fields |= {"coded": 1, "scale_run": run - 1}
    if step.load and spec.vector:
        fields["fill"], walk["channel_count"] = (
            step.load.space,
            step.load.words(spec.vector_pace) - 1,
        )
    elif step.action is Action.WEIGH:
        walk |= {"y_dilation": 1, "y_size": len(step.slices), "x_size": 1}
    elif not step.job:
        tensor = schedule.parts.tensors[step.value.name]
        transfer = {
            "packs": tensor.name in schedule.storage.packed,
            "flips": bool(tensor.offset),
            "extends": tensor.range.signed,
            "ends_frame": step.band.stop == step.task.rows,
        }
        fields["fill"] = _packed(TRANSFER, transfer)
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
        fields |= {"fill": job.fill, "clamp": clamp | {"wraps": job.limbs > 1}}
        if spec.minifloat:
            fields["decodes"], fields["clamp"]["encodes"] = bool(job.decode), bool(job.encode)
    return fields


def _payload(step: Instruction, job: Job, schedule: Schedule, spec: EngineSpec) -> list[int]:
    excess = np.zeros(spec.lanes, np.int64)
    if step.borrows:
        return _words(_constants(step, job, spec, excess), spec.word_bits)
    rows = _rows(step, job, schedule)
    if job.action is Action.CONVOLVE and not step.continues:
        summed = _rows(replace(step, slices=step.summed), job, schedule) if step.summed else rows
        blocks = summed.reshape(-1, spec.fan_in, spec.lanes).transpose(0, 2, 1)
        excess = multiply_array(spec).excess(blocks).sum(axis=0)
    entries = [_constants(step, job, spec, excess), _weight_entries(step, job, rows, spec)]
    if step.has_tables and job.tables is not None:
        # The array keeps the value that it read last in the low bits.
        tables = np.pad(job.tables[::-1], ((0, 2 - len(job.tables)), (0, 0)))
        entries.insert(0, _bits(tables.T, TABLE_ENTRY_BITS))
    return [word for bits in entries for word in _words(bits, spec.word_bits)]


def _weight_entries(step: Instruction, job: Job, rows: np.ndarray, spec: EngineSpec) -> np.ndarray:
    """The bits of each row, or of each run of coded rows after its shifts."""
    if not ((run := step.scale_run(spec)) and spec.code and job.format):
        return _bits(rows, spec.weight_bits)
    elements, shifts = elements_and_shifts(rows, run, job.format, spec)
    parts = _bits(shifts, spec.code.scale_bits), _bits(spec.code.stored(elements), spec.code.bits)
    whole = (
        _whole_words(bits, spec.word_bits).reshape(len(shifts), -1) for bits in parts if bits.size
    )
    return np.concatenate(list(whole), axis=1)


def _constants(step: Instruction, job: Job, spec: EngineSpec, excess: np.ndarray) -> np.ndarray:
    """The bits of each beat."""

    def lanes(numbers: np.ndarray) -> np.ndarray:
        return np.pad(numbers[step.channels], (0, spec.lanes - len(step.channels)))

    def passes(bits: np.ndarray, field: str) -> np.ndarray:
        bits = np.pad(bits, ((0, 0), (0, spec.passes * spec.part[field].width - len(bits[0]))))
        return bits.reshape(-1, spec.scalers, spec.passes, spec.part[field].width)

    found = constants_of(job, spec.value_bits)
    multiplier, stored_bits = lanes(found.multiplier), spec.passes * spec.piece_bits
    if not spec.scaler_blocks:
        multiplier = ExactDigits(spec.value, stored_bits // 2).stored(multiplier.astype(object))
    fields = {
        "bias": lanes(found.bias) - excess,
        "shift": np.minimum(lanes(found.shift), spec.scaled_bits),
        "rule": lanes(job.rule),
    }
    channel = np.concatenate([_bits(fields[str(n)], field.width) for n, field in spec.channel], 1)
    parts = [passes(_bits(multiplier, stored_bits), "piece"), passes(channel, "share")]
    return np.concatenate(parts, axis=-1).transpose(0, 2, 1, 3).reshape(spec.beats, -1)


def _rows(step: Instruction, job: Job, schedule: Schedule) -> np.ndarray:
    lanes, fan_in = schedule.lanes, schedule.fan_in
    if job.weights is None:
        return np.ones((1, lanes), np.int64)
    outputs, _, _, depth = job.weights.shape
    weights = job.weights[step.channels].reshape(len(step.channels), -1, depth)
    if job.action is not Action.CONVOLVE:
        return np.pad(weights[..., 0].T, ((0, 0), (0, lanes - len(weights)))).astype(np.int64)
    rows = np.zeros((weights.shape[1], len(step.slices) * fan_in, lanes), np.int64)
    lane = 0
    for group, channels in groupby(step.channels, lambda one: one // (outputs // job.groups)):
        own = slice(lane, lane := lane + len(list(channels)))
        places = schedule.places(job.inputs[0], group * depth + np.arange(depth))
        places -= step.slices.start * fan_in
        taken = slice(*np.searchsorted(places, (0, rows.shape[1])))
        rows[:, places[taken], own] = weights[own, :, taken].transpose(1, 2, 0)
    return rows.reshape(-1, fan_in * lanes)


def _bits(numbers: np.ndarray, width: int) -> np.ndarray:
    return ((numbers[..., None] >> np.arange(width)) & 1).astype(np.uint8)


def _whole_words(entries: np.ndarray, size: int) -> np.ndarray:
    bits = entries.reshape(len(entries), -1)
    return np.pad(bits, ((0, 0), (0, -bits.shape[1] % size)))


def _words(entries: np.ndarray, size: int) -> list[int]:
    """The bits of each entry start a new word."""
    bits = _whole_words(entries, size)
    return np.packbits(bits.ravel(), bitorder="little").view(f"<u{size // 8}").tolist()
