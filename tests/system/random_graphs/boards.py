"""A specimen on a board: its design, its whole folder, and its frames through the host link."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import hwgen
from hwgen.backend.emit.folder import Folder
from hwgen.mapping.devices.board import builtin_boards
from hwgen.steps.building import design_of
from hwgen.steps.options.goal import goal_and_board
from hwgen.support.errors import CheckError
from hwgen.support.progress import no_progress


@cache
def plain_goal(board):
    return goal_and_board({"board": board})


def mapped_on_board(graph, goal, settings):
    """A third of the designs are engines. A goal that does not fit gives way to the default."""
    plain, board = plain_goal(settings.board)
    ports = replace(goal.ports, bus=plain.ports.bus, bus_width=plain.ports.bus_width)
    plain = replace(plain, ports=replace(ports, framing="frame") if ports.bus else ports)
    if settings.seed % 3 == 0:
        plain = replace(plain, architecture="engine", multipliers=goal.multipliers or 8)
        return design_of(graph, plain, board, no_progress)
    try:
        goal = replace(goal, ports=plain.ports)
        return design_of(graph, goal, board, no_progress)
    except CheckError:
        return design_of(graph, plain, board, no_progress)


def check_folder(graph, design, specimen, through_link):
    """Writes all that `hwgen emit` does. Returns whether frames went through the link."""
    board = builtin_boards()[specimen.settings.board]
    with tempfile.TemporaryDirectory() as folder:
        Folder(design, graph, "model", board).write(Path(folder))
        if not through_link:
            return False
        if board.processor:  # the folder's own test goes through the bus
            hwgen.simulate(folder, samples=3)
            return True
        with hwgen.VirtualBoard(folder) as virtual, hwgen.HostLink(folder, virtual.port) as link:
            actual = link.run(specimen.feeds, accept_scale=True).outputs
    wanted = hwgen.run(graph, specimen.feeds, accept_scale=True).outputs
    np.testing.assert_equal(actual, wanted, "the board's results differ from the golden model")
    return True
