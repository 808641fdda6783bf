"""Which built-in boards a model fits, from estimates alone."""

import logging

import numpy as np

from hwgen import quant
from hwgen.board import Board, builtin_boards
from hwgen.data import Dataset
from hwgen.emit.board import goal_on_board
from hwgen.errors import InputError
from hwgen.graph import Graph
from hwgen.integer.lowering import lower
from hwgen.integer.program import Program
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import fits
from hwgen.mapping.technology import TECHNOLOGIES
from hwgen.progress import Progress

_NOISE_SAMPLES = 4
_log = logging.getLogger(__name__)


def boards_that_fit(graph: Graph, progress: Progress) -> dict[str, bool]:
    """By board name, whether the smallest design fits. Empty if the model has no design."""
    boards = sorted(builtin_boards().values(), key=lambda board: board.resources.logic_cells)
    fitting: list[Board] = []
    try:
        program = lower(quant.quantize(graph, _noise(graph)))
        for index, board in enumerate(boards):
            progress("Trying the boards", index, len(boards))
            if any(_dwarfs(board, smaller) for smaller in fitting) or _fits(program, board):
                fitting.append(board)
    except InputError as error:
        _log.warning("Cannot tell which boards the model fits. %s", error)
        return {}
    return {name: board in fitting for name, board in builtin_boards().items()}


def _fits(program: Program, board: Board) -> bool:
    goal = goal_on_board(Goal(), board, program)
    assert goal.capacity is not None
    return fits(program, goal.technology, goal.capacity)


def _dwarfs(large: Board, small: Board) -> bool:
    """With twice as much of everything, a board needs no estimate of its own, which is slow."""

    def amounts(board: Board) -> tuple[int, ...]:
        has, shapes = board.resources, TECHNOLOGIES[board.family].bram_shapes
        bram_bits = has.bram * max(words * bits for words, bits in shapes)
        return has.logic_cells, has.flip_flops, has.dsp, bram_bits

    twice = all(a >= 2 * b for a, b in zip(amounts(large), amounts(small), strict=True))
    return twice and large.resources.bram >= small.resources.bram


def _noise(graph: Graph) -> Dataset:
    """Stands in for calibration data: area follows from shapes and widths, hardly from scales."""
    generator = np.random.default_rng(0)
    tensors = (graph.tensors[name] for name in graph.inputs)
    return Dataset(
        {
            t.name: generator.uniform(0, 2, (_NOISE_SAMPLES, *t.shape)).astype(t.dtype)
            for t in tensors
        }
    )
