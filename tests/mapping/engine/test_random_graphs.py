"""Random programs on engines of random sizes, under stalls and resets, with the image on chip."""

import numpy as np

from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.integer.golden import execute
from hwgen.mapping.engine.mapper import map_engine
from hwgen.mapping.goal import Goal
from tests.mapping.engine.programs import ROOMY, random_program
from tests.system.random_graphs import bench


def trial_of(program, random):
    budget = int(random.choice([1, 2, 4, 8, 16]))
    design = map_engine(program, Goal(multipliers=budget, capacity=ROOMY))
    values = execute(program, synthetic_frames(program, 4, 0, extremes=True), program.values)
    return bench.Trial(design, values, random)


def judge(trials, folder):
    for trial, logs in zip(trials, bench.simulate(trials, folder, "verilator"), strict=True):
        trial.judge(logs)


def test_random_programs_are_exact_and_on_time(tmp_path):
    randoms = map(np.random.default_rng, range(4, 10))
    judge([trial_of(random_program(random), random) for random in randoms], tmp_path)
