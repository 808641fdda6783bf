"""From a prepared graph and the options to a design, its folder, and what runs on that."""

from pathlib import Path
from typing import Any

from hwgen.backend import synthesis
from hwgen.backend.emit.board import goal_on_board
from hwgen.backend.emit.folder import Folder
from hwgen.backend.emit.writer import check_unedited
from hwgen.backend.results import Simulation
from hwgen.data import Dataset
from hwgen.graph import Graph, identifier
from hwgen.integer.lowering import lower
from hwgen.mapping.camera import camera_goal, with_camera_buffers
from hwgen.mapping.design import Design
from hwgen.mapping.devices.board import Board
from hwgen.mapping.goal import Goal
from hwgen.steps.architecture import map_design
from hwgen.steps.fit import check_weights_fit
from hwgen.steps.options.goal import goal_and_board, lowest_clock, pinned_goal
from hwgen.steps.options.reading import step_keywords
from hwgen.steps.options.recipe import quantization_recipe
from hwgen.steps.quantizing import quantize_graph
from hwgen.support.options import Options, SimOptions, SynthOptions
from hwgen.support.progress import Progress


def design_of(graph: Graph, goal: Goal, board: Board | None, progress: Progress) -> Design:
    """The hardware of the quantized `graph`, with the foldings that are pinned in it."""
    progress("Choosing each layer's folding", 0, 0)
    program = lower(graph)
    goal = camera_goal(pinned_goal(goal, graph, program), program)
    goal = goal_on_board(goal, board, program) if board else goal
    return with_camera_buffers(map_design(program, goal, graph), goal)


def folder_of(
    graph: Graph, settings: Options, progress: Progress, samples: Dataset | None = None
) -> Folder:
    """The stored vectors begin with calibration data, or else with `samples`."""
    goal, board = goal_and_board(settings)
    if board:
        recipe, starts = quantization_recipe(settings), settings.get("inputs") or ()
        check_weights_fit(graph, recipe, board, starts, engine=goal.architecture != "stream")
    graph, calibration = quantize_graph(graph, settings, progress)
    design = design_of(graph, goal, board, progress)
    name = settings.get("name") or identifier(graph.name, "model")
    vectors = samples if calibration is None else calibration
    lowest_mhz = lowest_clock(settings, goal, board, design)
    return Folder(design, graph, name, board, vectors, progress, lowest_mhz)


def emit_folder(
    graph: Graph,
    directory: Path,
    settings: Options,
    progress: Progress,
    samples: Dataset | None = None,
) -> dict[str, Any]:
    check_unedited(directory, force := settings.get("force"))
    return folder_of(graph, settings, progress, samples).write(directory, force)


def simulate_folder(directory: Path, settings: Options, progress: Progress) -> Simulation:
    from hwgen.backend import simulation  # cocotb is slow to import

    keywords = step_keywords(settings, SimOptions)
    keywords.pop("force", None)
    return simulation.simulate(directory, progress=progress, **keywords)


def synthesize_folder(directory: Path, settings: Options, progress: Progress) -> dict[str, Any]:
    keywords = step_keywords(settings, SynthOptions)
    return synthesis.synthesize(directory, progress=progress, **keywords)
