"""Layers in bands of rows: any heights are exact, and the chosen ones fit."""

from dataclasses import replace

import numpy as np
import pytest

from hwgen.backend.emit import emit_design
from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.backend.simulation import simulate
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.golden import execute
from hwgen.mapping.engine import image, sizing
from hwgen.mapping.engine.bands import Bands
from hwgen.mapping.engine.mapper import map_engine
from hwgen.mapping.engine.partition import partition
from hwgen.mapping.engine.placement import Placement
from hwgen.mapping.engine.reloading import map_onto
from hwgen.mapping.engine.schedule import Schedule
from hwgen.mapping.goal import Goal, ImageMemory
from hwgen.support.errors import CheckError
from tests.mapping.checks import INT8, layer
from tests.mapping.engine.programs import random_program, residual_network
from tests.mapping.engine.test_random_graphs import judge, trial_of


def in_random_bands(schedule, random):
    tasks = list(schedule.tiles)
    heights = {task: task.granule * int(random.integers(1, 5)) for task in tasks}
    eager = {task for task in tasks if random.random() < 0.2}
    return schedule.in_bands(Placement(Bands(tasks, heights, eager), seams=random.random() < 0.8))


def test_random_bands_are_exact_and_on_time(tmp_path, monkeypatch):
    random = np.random.default_rng(1)
    monkeypatch.setattr(sizing, "Schedule", lambda *size: in_random_bands(Schedule(*size), random))
    judge([trial_of(random_program(random, most_rows=11), random) for _ in range(4)], tmp_path)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("boxes", [2, 1024])
def test_no_row_is_overwritten_before_its_last_reader(seed, boxes, monkeypatch):
    monkeypatch.setattr("hwgen.mapping.engine.placement._MOST_BOXES", boxes)
    random = np.random.default_rng(seed)
    program = random_program(random, most_rows=30) if seed else residual_network()
    placement = in_random_bands(Schedule(partition(program), 4, 4), random).placement
    holders = np.zeros(placement.words, object)

    def words(task, row):
        address, first = placement.piece(task, row)
        return holders[address + round(task.words(row - first)) :][: round(task.row_words)]

    for task, rows in placement.bands.order:
        for row in rows if task.row_words else ():
            words(task, row)[:] = f"{id(task)} {row}"
        for read in task.reads:
            for row in read.rows(rows):
                assert set(words(read.source, row)) == {f"{id(read.source)} {row}"}
    assert all(
        [row for one, rows in placement.bands.order if one is task for row in rows]
        == list(range(task.rows))
        for task in placement.bands.tasks
    )


@pytest.fixture(scope="module")
def fused(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("bands"), residual_network(size=64)
    whole = map_engine(program, Goal(multipliers=64))
    design = map_engine(program, Goal(multipliers=64, max_bram=whole.area.bram // 2))
    emit_design(design, program.prologue, folder, name="net")
    return whole, design, folder


def test_a_limit_on_memory_brings_bands(fused):
    whole, design, folder = fused
    assert {len(v.bands) for one in whole.engine.layers for v in one.values} == {1}
    assert design.area.bram <= whole.area.bram / 2 and design.interval < 1.2 * whole.interval
    smooth = simulate(folder, samples=3)
    assert smooth.interval_cycles == pytest.approx(design.interval, rel=0.01)
    assert smooth.latency_cycles == pytest.approx(design.latency, rel=0.01)
    assert simulate(folder, samples=2, stalls=0.3, resets=2).mismatches == 0


def test_a_picture_changes_its_sign_without_an_instruction():
    assert partition(residual_network()).jobs[0].layer == "stem"
    builder = ProgramBuilder()
    moved = builder.rescale(builder.input("x", (4, 4, 3), INT8), name="moved", offset=1)
    assert partition(builder.finish(layer(builder, moved, "stem", 4))).jobs[0].layer == "moved"


def test_a_wrong_band_names_its_layer(fused, monkeypatch):
    def wrong(step, *rest):
        is_late = step.job and step.job.layer == "apart" and step.band.start
        return fields(step, *rest) | ({"fill": 99} if is_late else {})

    _, design, folder = fused
    fields = image._fields
    monkeypatch.setattr(image, "_fields", wrong)
    damaged = map_engine(design.program, Goal(multipliers=64, max_bram=fused[0].area.bram // 2))
    (path := folder / "mem/net_image.bin").write_bytes(damaged.engine.image_bytes)
    with pytest.raises(CheckError, match=r"Layer 'apart' is the first to differ.* at position"):
        simulate(folder, samples=1)
    path.write_bytes(design.engine.image_bytes)


def test_another_model_is_cut_to_the_memory_that_an_engine_has(fused):
    engine = fused[1].engine
    smaller = replace(engine.spec, activation_words=engine.spec.activation_words * 3 // 4)
    again = map_onto(fused[1].program, Goal(), smaller).engine
    bands = [band for one in again.layers for value in one.values for band in value.bands]
    assert max(band.address for band in bands) < smaller.activation_words
    with pytest.raises(CheckError, match="words of activations, and the engine has 64"):
        map_onto(fused[1].program, Goal(), replace(smaller, activation_words=64))


def test_an_image_that_passes_the_memory_is_refused():
    memory = ImageMemory(word_cycles=4, capacity_bytes=500)
    with pytest.raises(CheckError, match=r"Its image takes .* bytes, and the board's memory holds"):
        map_engine(residual_network(), Goal(multipliers=4, image_memory=memory))


@pytest.mark.parametrize(
    "kernel, stride, padding, steps", [(7, 2, 3, 3), (3, 2, 0, 2), (5, 1, 2, 3)]
)
def test_a_first_layer_reads_several_pixels_at_once(kernel, stride, padding, steps):
    builder = ProgramBuilder()
    picture = builder.input("picture", (4, 16, 3), INT8)
    window = {"stride": (1, stride), "padding": (0, padding), "padding_after": (0, kernel // 2)}
    program = builder.finish(layer(builder, picture, "conv", 16, (1, kernel), fill=5, **window))
    job = Schedule(partition(program), 16, 16).instructions[1].job
    assert job.window.kernel[1] <= steps and job.inputs[0].shape[-1] <= 16

    frames = synthetic_frames(program, 1, 0, extremes=False)
    sums = program.steps[0].output
    wanted, window = execute(program, frames, [sums])[sums], job.window
    merged = frames["picture"].reshape(job.inputs[0].shape).astype(np.int64)
    merged = np.pad(merged, ((0, 0), (window.padding[1], kernel), (0, 0)), constant_values=5)
    views = np.lib.stride_tricks.sliding_window_view(merged, window.kernel[1], axis=1)
    views = views[:, :: window.stride[1]][:, : window.result[1]]
    got = np.einsum("yxck,okc->yxo", views, job.weights[:, 0]) + job.bias
    assert (got.ravel() == wanted.ravel()).all()
