"""Which built-in boards a model fits, from estimates alone."""

import logging

import numpy as np

from hwgen import quant
from hwgen.board import builtin_boards
from hwgen.data import Dataset, sample_shape
from hwgen.emit.board import goal_on_board
from hwgen.errors import InputError
from hwgen.graph import Graph
from hwgen.integer.lowering import lower
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import fits
from hwgen.progress import Progress

_NOISE_SAMPLES = 4
_log = logging.getLogger(__name__)


def boards_that_fit(graph: Graph, progress: Progress) -> dict[str, bool]:
    """By board name, whether the smallest design fits. Empty if the model has no design."""
    boards = builtin_boards()
    verdicts = {}
    try:
        program = lower(quant.quantize(graph, _noise(graph)))
        for index, (name, board) in enumerate(boards.items()):
            progress("Trying the boards", index, len(boards))
            goal = goal_on_board(Goal(), board, program)
            assert goal.capacity is not None
            verdicts[name] = fits(program, goal.technology, goal.capacity)
    except InputError as error:
        _log.warning("Cannot tell which boards the model fits. %s", error)
        return {}
    return verdicts


def _noise(graph: Graph) -> Dataset:
    """Stands in for calibration data: area follows from shapes and widths, hardly from scales."""
    generator = np.random.default_rng(0)
    tensors = (graph.tensors[name] for name in graph.inputs)
    return Dataset(
        {
            t.name: generator.uniform(0, 2, (_NOISE_SAMPLES, *sample_shape(t.shape))).astype(
                t.dtype
            )
            for t in tensors
        }
    )
