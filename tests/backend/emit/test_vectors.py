"""What the stored vectors reach, and the long pauses under which they run again."""

import re

import numpy as np
import pytest

from hwgen.backend.emit.chosen_frames import chosen_frames
from hwgen.backend.emit.exercise import NO_GOAL, Goals, most_exercising
from hwgen.backend.emit.textures import textured_frames
from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.backend.simulation import simulate
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.golden import compute, execute
from hwgen.integer.primitives import Reduction
from hwgen.integer.range import Range
from hwgen.sim.plan import VECTORS_FILE, Plan, Vectors, plain_count
from hwgen.sim.pressure import MOST_TO_FILL
from hwgen.support.errors import CheckError
from tests.backend.emit.designs import emit, small_program

BYTES = Range(-128, 127)


def dense(inputs=12, outputs=6):
    builder = ProgramBuilder("dense")
    weights = np.random.default_rng(0).integers(-127, 128, (outputs, 1, 1, inputs))
    return builder, builder.conv(builder.input("x", (1, 1, inputs), BYTES), weights, name="fc")


def plain_and_all(program, most):
    """The program's values for the plain frames, and for those with the chosen ones."""
    plain = synthetic_frames(program, 32, 0, extremes=True)
    chosen = chosen_frames(program, plain, most)
    assert all(len(frames) <= most for frames in chosen.values())
    both = {name: np.concatenate([plain[name], chosen[name]]) for name in plain}
    return [execute(program, frames, program.values) for frames in (plain, both)]


def test_sums_come_near_their_proven_extremes():
    builder, sums = dense()
    program = builder.finish(sums)
    [conv] = program.steps
    low, high = conv.channel_bounds(BYTES.low, BYTES.high)
    plain, stored = (
        np.ptp(values[conv.output], axis=0).ravel() / (high - low)
        for values in plain_and_all(program, 12)
    )
    assert plain.max() < 0.9 < stored.min()


def test_a_bias_that_is_off_by_one_shows_in_every_channel():
    builder, sums = dense()
    program = builder.finish(builder.rescale(sums, name="fc", shift=8))
    step = program.steps[-1]
    plain, stored = (values[step.inputs[0]] for values in plain_and_all(program, 100))

    def shows(sums):
        results = [compute(step, sums.shape[1:], sums + error) for error in (-1, 0, 1)]
        return (np.diff(results, axis=0) != 0).any(axis=1)

    assert not shows(plain).all()
    assert shows(stored).all()


def test_every_entry_of_a_table_is_read_in_every_channel():
    builder = ProgramBuilder("table")
    entries = np.random.default_rng(0).permutation(256)
    program = builder.finish(builder.table(builder.input("x", (1, 1, 2), BYTES), entries, name="t"))
    _, stored = plain_and_all(program, 512)
    for channel in stored[program.outputs[0].value].reshape(-1, 2).T:
        assert set(channel) == set(entries)


def test_several_inputs_get_frames_in_their_own_shapes_and_ranges():
    builder = ProgramBuilder("two")
    wide = builder.input("wide", (1, 1, 3), Range(-(2**31), 2**31 - 1))
    bits = builder.input("bits", (2, 1, 20), Range(0, 1))
    program = builder.finish(
        builder.rescale(wide, name="a", shift=24),
        builder.conv(bits, np.arange(40).reshape(2, 1, 1, 20) % 7 - 3, name="b"),
    )
    _, stored = plain_and_all(program, 50)  # the golden model refuses any other shape or range
    assert {len(values) > 32 for values in stored.values()} == {True}


def test_textures_reach_means_that_noise_does_not_and_stay_in_range():
    builder = ProgramBuilder("means")
    image = builder.input("image", (16, 16, 1), BYTES)
    wide = builder.input("wide", (3,), Range(-(2**61), 2**61))
    sums = builder.conv(image, np.ones((1, 8, 8, 1), int), name="sums")
    program = builder.finish(sums, builder.rescale(wide, name="narrowed", shift=56))
    noise, textures = (
        np.ptp(execute(program, frames)[sums.name]) / 64
        for frames in (
            synthetic_frames(program, 8, 0, extremes=False),
            textured_frames(program, 8, 0),
        )
    )
    assert noise < 64 and textures > 128


def test_the_choice_repeats():
    first, second = (plain_and_all(small_program(), 20)[1] for _ in range(2))
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_the_most_useful_frame_comes_first_and_a_useless_one_never():
    met = np.array([[0, NO_GOAL], [0, NO_GOAL], [0, 1], [2, 3], [3, NO_GOAL]])
    assert most_exercising([Goals(met, 4)], given=1, most=9) == [3, 2]
    assert most_exercising([Goals(met, 4)], given=1, most=1) == [3]
    assert most_exercising([Goals(met, 4, repeats=2)], given=1, most=9) == [2, 3, 4]


def test_a_queue_that_overflows_fails_a_run_without_stalls(tmp_path):
    emit(small_program(), tmp_path)
    for path in tmp_path.glob("rtl/*_layer*.v"):
        path.write_text(re.sub(r"\.permit\([^;]*?\)(?=,\n)", ".permit(1'b1)", path.read_text()))
    plain = plain_count(Plan.load(tmp_path).interval)
    assert len(Vectors.load(tmp_path / VECTORS_FILE)) > plain
    assert simulate(tmp_path, samples=plain).mismatches == 0
    with pytest.raises(CheckError, match="only when the ports paused for long"):
        simulate(tmp_path)


def test_a_jam_reaches_the_first_layer_however_many_frames_the_last_ones_hold(tmp_path):
    steps = ProgramBuilder()
    value = steps.input("x", (1, 32768, 1), Range(0, 3))
    value = steps.conv(value, np.full((1, 1, 1, 1), 3), name="first")
    value = steps.pool(value, Reduction.SUM, kernel=(1, 16384), stride=(1, 16384), name="halves")
    emit(steps.finish(steps.conv(value, np.full((1, 1, 1, 1), 5), name="tail")), tmp_path)
    assert 3 < simulate(tmp_path).ending["paused_frames"] < MOST_TO_FILL
    [first] = tmp_path.glob("rtl/*first_layer.v")
    first.write_text(re.sub(r"\.permit\([^;]*?\)(?=,\n)", ".permit(1'b1)", first.read_text()))
    with pytest.raises(CheckError, match="only when the ports paused for long"):
        simulate(tmp_path)


def test_a_queue_that_frees_room_for_no_beat_fails_though_every_value_is_right(tmp_path):
    emit(small_program(), tmp_path)
    for path in tmp_path.glob("rtl/*queue*.v"):
        path.write_text(path.read_text().replace("<= o__valid & o__ready;", "<= o__ready;"))
    with pytest.raises(CheckError, match="has lost count of its room"):
        simulate(tmp_path, samples=4)
