"""Takes a specimen through hwgen's stages, as its settings say."""

import json
import re
from contextlib import ExitStack, suppress
from dataclasses import replace
from unittest import mock

import numpy as np

from hwgen.data import Dataset
from hwgen.exports.onnx import onnx_model
from hwgen.frontends.onnx import import_onnx
from hwgen.frontends.onnx.call import IMPORTERS, Importer
from hwgen.frontends.soundness import check_graph
from hwgen.frontends.tflite import import_tflite
from hwgen.graph.state import states_of, with_states
from hwgen.mapping.arrays import mixed_arrays, whole_arrays
from hwgen.mapping.devices.technology import TECHNOLOGIES
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.ports import PortStyle, lane_bits
from hwgen.mapping.units import form_units
from hwgen.mapping.units.conv import ConvUnit
from hwgen.mapping.units.matmul import MatMulUnit
from hwgen.passes import prepare
from hwgen.quant import Recipe, Widths, is_quantized, quantize
from hwgen.quant.recipe import Bits
from hwgen.steps.options.goal import pinned_goal, with_pins
from hwgen.support.errors import InputError
from tests.mapping.checks import always_sharing
from tests.mapping.engine.programs import ROOMY, on_engine
from tests.system.random_graphs.boards import mapped_on_board, plain_goal
from tests.system.random_graphs.draft import OWN_DOMAIN

_ADVICE = re.compile(r"Give --(interval|multipliers|latency) ([\d.]+)")
_PIN_ATTEMPTS = 8
_DEAR_BLOCK = 250


def _own_operator(call):
    operator, attributes = json.loads(call.attribute("call"))
    attributes = {k: tuple(v) if isinstance(v, list) else v for k, v in attributes.items()}
    return call.add(operator, [tensor.name for tensor in call.inputs], **attributes)


def imported(specimen):
    with mock.patch.dict(IMPORTERS._entries, {f"{OWN_DOMAIN}.Own": Importer(_own_operator)}):
        read = import_tflite if specimen.settings.source == "tflite" else import_onnx
        check_graph(graph := read(specimen.model, "model"))
    return graph


def with_carrying(graph, specimen):
    """Half of the models with state keep it from frame to frame, as TFLite always does."""
    carries = specimen.settings.seed % 2 == 1 or specimen.settings.source == "tflite"
    return with_states(graph, [replace(state, carries=carries) for state in states_of(graph)])


def quantized(graph, specimen):
    if is_quantized(graph):
        return quantize(graph, None)
    settings = specimen.settings
    rules = {name: Bits(**bits) for name, bits in settings.widths.items()}
    left = {*graph.inputs, *(name for node in graph.nodes for name in node.sources)}
    widths = Widths(rules.get("", Bits()), layers={n: b for n, b in rules.items() if n in left})
    recipe = Recipe(target=settings.target, widths=widths, calibrator=settings.calibrator)
    graph = quantize(graph, data := Dataset(specimen.feeds), recipe)
    if settings.exported and not states_of(graph):
        return quantize(prepare(import_onnx(onnx_model(graph), "export")), data)
    if settings.rounding:
        return replace(graph, metadata={**graph.metadata, "rounding": settings.rounding})
    return graph


@always_sharing()
def mapped(graph, program, settings):
    """Layers this small would rarely choose the arrays that pay in large ones."""

    def any_array(operands, inputs, outputs, technology):
        block = operands, inputs, outputs, technology
        arrays = whole_arrays(*block) + mixed_arrays(*block)[-2:]
        return arrays[hash((settings.seed, inputs, outputs)) % len(arrays)]

    def in_passes(unit, every=ConvUnit.choices):
        return [choice for choice in every(unit) if choice.passes.count > 1] or every(unit)

    with ExitStack() as patches:
        if settings.arrays in ("any", "tiles") and settings.seed % 3 == 0:
            patches.enter_context(mock.patch.object(ConvUnit, "choices", in_passes))
        if settings.arrays in ("any", "tiles") and "max_dsp" not in settings.goal:
            for unit in "conv", "matmul":
                place = f"hwgen.mapping.units.{unit}.cheapest_array"
                patches.enter_context(mock.patch(place, any_array))
        return _mapped(graph, program, settings)


def _mapped(graph, program, settings):
    """A speed that is out of reach gives way to the one that hwgen advises, which must work."""
    widths = (
        lanes and lanes * max(lane_bits(program.values[port.value].range) for port in ports)
        for lanes, ports in zip(settings.lanes, (program.inputs, program.outputs), strict=True)
    )
    style = PortStyle(input_width=next(widths), output_width=next(widths), **settings.ports)
    technology = TECHNOLOGIES[settings.technology]
    if settings.engine:
        return _on_any_engine(program, Goal(capacity=ROOMY, ports=style), settings.seed)
    if settings.arrays == "any":  # at this price, a wide rescaler takes one DSP block
        technology = replace(technology, prices=replace(technology.prices, dsp=_DEAR_BLOCK))
    goal = Goal(**settings.goal, technology=technology, ports=style)
    if settings.board:
        goal = replace(goal, clock_mhz=plain_goal(settings.board)[0].clock_mhz)
    if goal.latency:
        goal = replace(goal, latency=goal.latency / (goal.clock_mhz * 1e6))
    if settings.arrays in ("serial", "tiles") or settings.pins:
        pins = _pins(program, settings.seed, settings.arrays)
        goal = pinned_goal(goal, with_pins(graph, pins), program)

    def design(goal):
        if settings.board:
            return mapped_on_board(graph, goal, settings)
        return map_program(program, goal)

    try:
        return design(goal)
    except InputError as error:
        if not (advice := _ADVICE.search(str(error))):
            raise
    aim, figure = advice.groups()
    goal = replace(goal, **{aim: float(figure) * 1e-6 if aim == "latency" else int(figure)})
    try:
        return design(goal)
    except InputError as error:
        raise AssertionError(f"hwgen refuses its own advice, {advice[0]!r}: {error}") from error


def _on_any_engine(program, goal, seed):
    random = np.random.default_rng(seed)
    lanes, fan_in = sorted(random.choice([1, 2, 4, 8], 2).tolist(), reverse=True)
    form = {key: random.random() < 0.5 for key in ("single_port", "quick_loading")}
    form = {"word_bits": 16, **form} if seed % 2 else {}
    form["rolled"] = seed % 3 > 0
    return on_engine(program, lanes, fan_in, int(random.choice([1, 1, 2, 4])), goal, **form)


def _pins(program, seed, arrays):
    """For each layer, the first of a few random foldings that it can have."""
    random, pins = np.random.default_rng(seed), {}
    units = [unit for unit in form_units(program)[0] if isinstance(unit, ConvUnit | MatMulUnit)]
    for unit in {unit.layer: unit for unit in units}.values():
        sizes = {"inputs": 4, "outputs": 4}
        if isinstance(unit, ConvUnit):
            sizes = vars(unit.whole_pixel) | {"pixels": unit.output.shape[1]}
            del sizes["digit_bits"], sizes["tile"]
        for attempt in range(_PIN_ATTEMPTS):
            factors = {
                name: int(random.choice([size, random.integers(size) + 1]))
                for name, size in sizes.items()
                if random.random() < 0.6
            }
            if arrays == "tiles" and "groups" in sizes and attempt < _PIN_ATTEMPTS - 2:
                factors = {n: factors[n] for n in factors.keys() - {"pixels", "kernel_columns"}}
                factors["tile"] = max(2, int(random.choice([5, 7])) - sizes["kernel_columns"])
            if arrays == "serial" and sizes.get("groups") == 1:
                factors |= {"outputs": sizes["outputs"], "pixels": 1}
                factors["digit_bits"] = int(random.integers(1, 9))
            with suppress(InputError):
                unit.restrict(Folding(**factors))
                pins[unit.layer] = factors
                break
    return pins
