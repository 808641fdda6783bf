"""From the options about the design to the mapper's `Goal`."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any

from hwgen.graph import Graph
from hwgen.integer.program import Program
from hwgen.mapping.design import Design
from hwgen.mapping.devices.board import Board, load_board
from hwgen.mapping.devices.link_rate import link_baud, with_link
from hwgen.mapping.devices.pll import achieved_mhz
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.ports import BUS_WIDTHS, Camera, PortStyle
from hwgen.support.errors import InputError
from hwgen.support.options import Options
from hwgen.support.toml_file import names_a_file

FACTORS = [field.name for field in dataclasses.fields(Folding)]
"""The keys of a `[layers."NAME"]` table that fold the layer."""

_FASTEST_PIXELS_MHZ = 10_000
Tables = Mapping[str, Mapping[str, Any]]

_PINS = "foldings"
_ZYNQ_MEMORY_BITS = 64
_TIME_PREFIXES = {"": 1, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9}


def goal_and_board(settings: Options) -> tuple[Goal, Board | None]:
    board = load_board(chosen) if (chosen := settings.get("board")) is not None else None
    if board and board.processor:
        board, settings = _with_processor(board, settings)
    goal = design_goal(settings)
    if board:
        goal = dataclasses.replace(goal, clock_mhz=achieved_mhz(board, settings.get("clock")))
        board = with_link(board, settings.get("link"), settings.get("baud"))
        if not board.processor:
            link_baud(board, goal.clock_mhz)  # refuses a rate before the work is done
    elif settings.get("link") or settings.get("baud"):
        raise InputError("--link and --baud set a board's link to its host. Add --board.")
    return goal, board


def _with_processor(board: Board, settings: Options) -> tuple[Board, Options]:
    """The core goes on the processor's bus, unless the options ask for a link to another host."""
    if settings.get("link") or settings.get("baud"):
        return board.model_copy(update={"processor": None}), settings
    if settings.get("bus") not in (None, "axi"):
        raise InputError(f"The processor of {board.name} has AXI. Leave --bus out.")
    width = settings.get("bus_width") or _ZYNQ_MEMORY_BITS
    return board, {**settings, "bus": "axi", "bus_width": width}


def lowest_clock(
    settings: Options, goal: Goal, board: Board | None, design: Design
) -> float | None:
    """The least MHz that meet the goal, or None if an option or a board's file sets the clock."""
    if settings.get("clock") or not board or names_a_file(settings.get("board") or ""):
        return None
    if goal.ports.camera:
        return goal.clock_mhz
    hertz = max(design.interval * (goal.fps or 0), design.latency / (goal.latency or math.inf))
    return min(float(hertz) / 1e6, goal.clock_mhz)


def design_goal(options: Options) -> Goal:
    """What the options ask of the mapper."""
    camera = _camera(options)
    return Goal(
        architecture=options.get("architecture") or Goal.architecture,
        loadable=bool(options.get("loadable")),
        keep_units=bool(options.get("keep_units")),
        multipliers=options.get("multipliers"),
        interval=options.get("interval"),
        fps=options.get("fps"),
        latency=_seconds(latency) if (latency := options.get("latency")) else None,
        fastest=bool(options.get("fastest")),
        max_logic=options.get("max_logic"),
        max_dsp=options.get("max_dsp"),
        max_bram=options.get("max_bram"),
        unroll=options.get("unroll"),
        adder_depth=Goal.adder_depth if (depth := options.get("adder_depth")) is None else depth,
        clock_mhz=options.get("clock") or Goal.clock_mhz,
        ports=PortStyle(
            input_width=options.get("input_width"),
            output_width=options.get("output_width"),
            framing=options.get("framing") or ("video" if camera else "frame"),
            camera=camera,
            bus=options.get("bus"),
            bus_width=_bus_width(options),
            reset_low=options.get("reset") == "low",
        ),
        foldings=_foldings(options.get("layers") or {}),
    )


def folding_tables(layers: Tables) -> Tables:
    """Of `[layers."NAME"]` tables, the keys that fold a layer."""
    tables = {name: {k: table[k] for k in FACTORS if k in table} for name, table in layers.items()}
    return {name: factors for name, factors in tables.items() if factors}


def pins_of(graph: Graph) -> Tables:
    """The tables that a graph carries with it, so that its foldings outlast a .hwg file."""
    return graph.metadata.get(_PINS, {})


def with_pins(graph: Graph, pins: Tables) -> Graph:
    others = {key: value for key, value in graph.metadata.items() if key != _PINS}
    return dataclasses.replace(graph, metadata=others | ({_PINS: pins} if pins else {}))


def pinned_goal(goal: Goal, graph: Graph, program: Program) -> Goal:
    """The goal's own foldings win. A layer that was cut off or left on the host needs none."""
    built = {step.name for step in program.steps}
    pinned = _foldings({name: table for name, table in pins_of(graph).items() if name in built})
    return dataclasses.replace(goal, foldings={**pinned, **goal.foldings})


def _foldings(layers: Tables) -> dict[str, Folding]:
    return {name: Folding(**factors) for name, factors in folding_tables(layers).items()}


def _bus_width(options: Options) -> int | None:
    if (bits := options.get("bus_width")) and not options.get("bus"):
        raise InputError("--bus-width is that of a shell. Add --bus axi or --bus wishbone.")
    if bits and bits not in BUS_WIDTHS:
        widths = ", ".join(map(str, BUS_WIDTHS))
        raise InputError(f"--bus-width must be one of {widths}, not {bits}.")
    return bits


def _camera(options: Options) -> Camera | None:
    blanking = options.get("line_blanking"), options.get("frame_blanking")
    if not (rate := options.get("pixel_rate")):
        if any(blanking):
            raise InputError("Blanking describes a camera. Add its --pixel-rate, in MHz.")
        return None
    if options.get("framing") not in (None, "video"):
        raise InputError("--pixel-rate describes a camera, which needs --framing video.")
    if rate > _FASTEST_PIXELS_MHZ:
        raise InputError(f"--pixel-rate is in MHz, so {rate:g} is too much. Try {rate / 1e6:g}.")
    return Camera(rate, blanking[0] or 0, blanking[1] or 0)


def _seconds(duration: str) -> float:
    match = re.fullmatch(r"([\d.]+(?:e[-+]?\d+)?)\s*([mμun]?)s", duration.strip().casefold())
    try:
        if match and float(match[1]) > 0:
            return float(match[1]) * _TIME_PREFIXES[match[2]]
    except ValueError:
        pass
    raise InputError(
        f"latency must be a time with its unit, as in 0.3ms, 250us or 80ns, not {duration!r}."
    )
