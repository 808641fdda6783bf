"""Which built-in boards a model fits, from estimates alone."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from hwgen import quant
from hwgen.backend.emit.board import goal_on_board
from hwgen.data import Dataset
from hwgen.graph import Graph, Node
from hwgen.graph.host_part import nodes_between, start_tensors
from hwgen.graph.state import user_inputs
from hwgen.integer.lowering import lower
from hwgen.integer.program import Program
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.board import Board, builtin_boards
from hwgen.mapping.devices.memories import image_memory
from hwgen.mapping.devices.technology import TECHNOLOGIES, WORDS_PER_CELL
from hwgen.mapping.engine.rough import RoughEngine
from hwgen.mapping.goal import Goal, ImageMemory
from hwgen.mapping.least_area import least_area, least_weight_bits
from hwgen.mapping.mapper import fits
from hwgen.ops import traits
from hwgen.support.errors import CheckError, InputError
from hwgen.support.progress import Progress

_AROUND_THE_CORE = Area(logic_cells=550, flip_flops=290, bram=1)
_CLOSE = 1.5
"""The rough size is within this factor of the mapper's."""

_MAPPED_NODES, _MAPPED_MACS = 40, 20_000_000
_NOISE_SAMPLES = 4
_log = logging.getLogger(__name__)


def boards_that_fit(graph: Graph, progress: Progress) -> dict[str, bool]:
    """By board name, whether a stage per layer fits. Only a small model's close cases map."""
    rough, boards = least_area(graph), builtin_boards()
    small = len(graph.nodes) <= _MAPPED_NODES and graph.metadata["macs"] <= _MAPPED_MACS
    program = cache(lambda: lower(quant.quantize(graph, _noise(graph))))
    verdicts: dict[str, bool] = {}
    for name, board in boards.items():
        progress("Trying the boards", len(verdicts), len(boards))
        room = (
            TECHNOLOGIES[board.family],
            Area(**board.resources.model_dump()) + _AROUND_THE_CORE * -1,
        )
        verdicts[name] = rough.fits(*room)
        if small and rough.fits(*room, 1 / _CLOSE) and not rough.fits(*room, _CLOSE):
            try:
                verdicts[name] = _fits(program(), board)
            except InputError as error:
                _log.info("Judging %s by the rough size alone. %s", name, error)
    return verdicts


def boards_for_an_engine(graph: Graph, names: Iterable[str]) -> tuple[str, ...]:
    """Those of the named boards that an engine fits, by its rough size."""
    rough, found = RoughEngine(graph), []
    for name in names:
        board = builtin_boards()[name]
        technology = replace(TECHNOLOGIES[board.family], spram_blocks=board.spram.blocks)
        if rough.fits(technology, Area(**board.resources.model_dump()), _memory(board)):
            found.append(name)
    return tuple(found)


def _memory(board: Board) -> ImageMemory | None:
    return image_memory(board, board.clock.default_mhz or board.clock.oscillator_mhz)


def check_weights_fit(
    graph: Graph, recipe: quant.Recipe, board: Board, starts: Sequence[str], *, engine: bool
) -> None:
    """Refuse a model whose live weights alone are too many, before the slow steps.

    With `engine`, they may also lie in the board's memory, or else behind AXI4.
    """
    memory = _memory(board) if engine else None
    if engine and not memory:
        return
    usual = quant.load_target(recipe.target).weights.bits

    def width(node: Node) -> int:
        asked = recipe.widths.of(node)
        return asked.weights.bits if asked.weights else asked.weight_bits or usual

    bits = least_weight_bits(graph, width)
    on_host = {
        node.name for node in nodes_between(graph, (), start_tensors(graph, starts).values())
    }
    bits = {layer: size for layer, size in bits.items() if layer not in on_host}
    has = board.resources
    room = has.bram * TECHNOLOGIES[board.family].bram_bits + has.logic_cells * WORDS_PER_CELL
    room += 8 * memory.capacity_bytes if memory else 0
    if (needed := sum(bits.values())) <= room:
        return
    largest = sorted(bits, key=bits.__getitem__, reverse=True)[:3]
    tables = [n.name for n in graph.nodes if n.name in largest and traits(n).looks_up]
    narrower = "" if quant.is_quantized(graph) else "give the weights fewer bits, "
    advice = f"Choose a larger board, {narrower}or end the model earlier with --outputs."
    if tables:
        advice += f" With --inputs, the table of {tables[0]!r} can stay on the host."
    if not engine:
        advice += " With --architecture engine, the weights can lie outside the chip."
    holders = "memory and the chip" if memory else "block RAMs and logic cells"
    raise CheckError(
        f"The design does not fit.\nIts weights alone take {needed / 1024:,.0f} kbit, and the "
        f"{holders} of {board.name} together hold {room / 1024:,.0f}. The largest "
        f"layers are {', '.join(f'{layer!r} ({bits[layer] / 1024:,.0f})' for layer in largest)}.\n"
        f"{advice}"
    )


def _fits(program: Program, board: Board) -> bool:
    goal = goal_on_board(Goal(), board, program)
    assert goal.capacity is not None
    return fits(program, goal.technology, goal.capacity)


def _noise(graph: Graph) -> Dataset:
    """Stands in for calibration data: area follows from shapes and widths, hardly from scales."""
    generator = np.random.default_rng(0)
    tensors = (graph.tensors[name] for name in user_inputs(graph))
    return Dataset(
        {
            t.name: generator.uniform(0, 2, (_NOISE_SAMPLES, *t.shape)).astype(t.dtype)
            for t in tensors
        }
    )
