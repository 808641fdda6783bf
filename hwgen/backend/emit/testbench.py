"""The folder's testbench: the HDL harness, a copy of the cocotb code, and golden vectors."""

import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hwgen.backend.emit.chosen_frames import chosen_frames
from hwgen.backend.emit.names import Files, model_file
from hwgen.backend.emit.queues import queue_of
from hwgen.backend.emit.scripts import script_files
from hwgen.backend.emit.templates import render
from hwgen.backend.emit.textures import textured_frames
from hwgen.backend.emit.vectors import Codes, golden_vectors, synthetic_frames
from hwgen.data import Dataset
from hwgen.integer.host import encode_inputs
from hwgen.mapping.design import AxisPort, Design, Stream
from hwgen.mapping.engine.plan import ENGINE_STAGE, StoredValue
from hwgen.mapping.layout import Layout
from hwgen.sim.flaws import MOST_FLAWED_FRAMES, zero_tail
from hwgen.sim.plan import CHECKSUM_FACTOR, PLAN_FILE, VECTORS_FILE, Plan, Probe, plain_count
from hwgen.support.progress import Progress

_CHOSEN_CYCLES = 200_000
_MOST_CHOSEN = 992
_FEWEST_NOISY = 4
_BATCH_CYCLES = 2**20
_SMALLEST_BATCH, _LARGEST_BATCH = 64, 4096


def testbench_files(
    design: Design, name: str, hardware: Iterable[str], data: Dataset | None, progress: Progress
) -> Files:
    """`hardware` lists the paths of the design's Verilog and memory files."""
    harness = f"{name}_harness"
    top, parts = f"tb/{harness}.sv", f"tb/{harness}_parts.sv"
    probes = _probes(design)
    frames, real_samples = _stored_frames(design, probes, data)
    queues = [queue for queue in map(queue_of, design.stages) if queue]
    camera = design.port_style.camera
    plan = Plan(
        harness=harness,
        model=model_file(name),
        sources=[*sorted(path for path in hardware if path.endswith(".v")), parts, top],
        memories=sorted(path for path in hardware if path.startswith("mem/")),
        probes=probes,
        interval=design.interval,
        latency=design.latency,
        batch_frames=min(max(_BATCH_CYCLES // design.interval, _SMALLEST_BATCH), _LARGEST_BATCH),
        real_samples=real_samples,
        framing=design.port_style.framing,
        carries_state=design.program.carries_state,
        camera_cycles=math.ceil(camera.period(design.program, design.clock_mhz)) if camera else 0,
    )
    vectors = golden_vectors(design.program, plan, frames, progress)
    archive = io.BytesIO()
    arrays: dict[str, Any] = vectors.arrays()
    np.savez(archive, **arrays)
    return {
        **script_files("hwgen.sim", "tb"),
        top: render(
            "harness.sv",
            name,
            design=design,
            plan=plan,
            queues=queues,
            stored={name: value for name, (_, value) in _stored_values(design).items()},
            checksum_factor=CHECKSUM_FACTOR,
        ),
        parts: render(
            "harness_parts.sv",
            name,
            design=design,
            plan=plan,
            checksum_factor=CHECKSUM_FACTOR,
            most_flawed_frames=MOST_FLAWED_FRAMES,
        ),
        PLAN_FILE: plan.to_json().encode(),
        VECTORS_FILE: archive.getvalue(),
        "tb/requirements.txt": b"cocotb>=2.1,<3\nnumpy>=1.24\n",
    }


def _stored_frames(design: Design, probes: list[Probe], data: Dataset | None) -> tuple[Codes, int]:
    """Plain frames, chosen ones and one to cut short. The number says how many are the user's."""
    plain, real_samples = _plain_frames(design, data)
    most = min(_CHOSEN_CYCLES // design.interval, _MOST_CHOSEN)
    chosen = chosen_frames(design.program, plain, most)
    return _joined([plain, chosen, _frame_to_cut(design, probes)]), real_samples


def _frame_to_cut(design: Design, probes: list[Probe]) -> Codes:
    """A frame that ends in the zeros with which an input fills up a short one, if any can."""
    frame, cut = synthetic_frames(design.program, 1, 1, extremes=False), False
    for probe in probes[: len(design.inputs)]:
        tail, codes = zero_tail(probe), design.program.values[probe.value].range
        if tail and codes.low <= 0 <= codes.high and design.port_style.framing != "none":
            frame[probe.value].flat[-tail:], cut = 0, True
    return {name: codes[: int(cut)] for name, codes in frame.items()}


def _plain_frames(design: Design, data: Dataset | None) -> tuple[Codes, int]:
    """The user's first samples, up to half of all, then random, extreme and textured frames."""
    program, count = design.program, plain_count(design.interval)
    parts: list[Codes] = []
    real_samples = 0
    if data is not None:
        real = data.head(count // 2)
        parts, real_samples = [encode_inputs(program, real.inputs)], len(real)
    made = count - real_samples
    noisy = min(max(made // 4, _FEWEST_NOISY), made)
    parts.append(synthetic_frames(program, noisy, 0, extremes=True))
    parts.append(textured_frames(program, made - noisy, 0))
    return _joined(parts), real_samples


def _joined(parts: Sequence[Codes]) -> Codes:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[-1]}


def _stored_values(design: Design) -> dict[str, tuple[str, StoredValue]]:
    """Each with its layer, by the name of the probe that reads it from the engine's memory."""
    layers = design.engine.layers if design.engine else ()
    found = [(layer.name, value) for layer in layers for value in layer.values]
    found.sort(key=lambda pair: pair[1].first_instruction)
    return {f"{ENGINE_STAGE}_value{number}": pair for number, pair in enumerate(found)}


def _probes(design: Design) -> list[Probe]:
    stages = {stage.name: stage for stage in design.stages}
    readers = {stream: stage.name for stage in design.stages for stream in stage.inputs.values()}

    def probe(link: AxisPort | Stream, role: str, layer: str, ends: tuple[str, str]) -> Probe:
        if isinstance(link, AxisPort):
            name, value, bits = link.prefix, link.port.value, link.lane_bits
        else:
            name, value, bits = link.name, link.value, link.range.bits
        shape = list(map(int, design.program.values[value].shape))
        row, lanes = int(link.layout.row), int(link.layout.lanes)
        return Probe(
            name, role, value, layer, *ends, shape, row, lanes, bits, bool(link.range.signed)
        )

    inner = [
        probe(design.streams[s], "inner", stage.layer, (f"u_{stage.name}", f"u_{readers[s]}"))
        for stage in design.stages
        for s in stage.outputs.values()
    ]
    for name, (layer, stored) in _stored_values(design).items():
        value = design.program.values[stored.name]
        stream = Stream(name, value.name, Layout(value.size, value.size, 1), value.range)
        inner.append(probe(stream, "inner", layer, (f"u_{ENGINE_STAGE}",) * 2))
    return [
        *(
            probe(port, "input", port.port.name, ("the testbench", f"u_{port.stage}"))
            for port in design.inputs
        ),
        *inner,
        *(
            probe(port, "output", stages[port.stage].layer, (f"u_{port.stage}", "the testbench"))
            for port in design.outputs
        ),
    ]
