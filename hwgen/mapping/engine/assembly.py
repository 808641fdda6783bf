"""An engine and its ports as a design."""

from dataclasses import replace

from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.engine.engine import Engine
from hwgen.gateware.engine.spec import WORD_BITS, EngineSpec, PortSpec
from hwgen.graph import NameManager
from hwgen.integer.program import Port
from hwgen.mapping.design import AxisPort, Design, Rom, Stage
from hwgen.mapping.engine.area import engine_area
from hwgen.mapping.engine.image import image_words
from hwgen.mapping.engine.layers import layers_of
from hwgen.mapping.engine.plan import ENGINE_STAGE, EnginePlan
from hwgen.mapping.engine.schedule import Schedule
from hwgen.mapping.engine.timing import timing_of
from hwgen.mapping.goal import Goal
from hwgen.mapping.layout import Layout
from hwgen.mapping.netlist import port_prefix
from hwgen.support.wording import counted


def assemble(schedule: Schedule, spec: EngineSpec, goal: Goal) -> Design:
    program, prefixes = schedule.parts.program, NameManager()
    timing = timing_of(schedule, spec, goal.memory)
    if (store := goal.memory.store) and not store.sdram:
        store = replace(store, width=spec.word_bits)
    plan = EnginePlan(
        spec=spec,
        image=image_words(schedule, spec),
        external=goal.external_image,
        instructions=schedule.place_in_frame(len(schedule.instructions)),
        layers=layers_of(schedule, timing),
        store=store,
    )

    def edge(side: str, ports: tuple[Port, ...], specs: tuple[PortSpec, ...]) -> list[AxisPort]:
        found = []
        for port, own in zip(ports, specs, strict=True):
            value, prefix = program.values[port.value], port_prefix(side, port, ports, prefixes)
            layout = Layout(value.size, own.line or value.size, own.lanes)
            found.append(AxisPort(prefix, port, ENGINE_STAGE, layout, value.range, own.lane_bits))
        return found

    return Design(
        program=program,
        stages=(_stage(plan, sum(timing.busy + timing.waits), goal),),
        streams={},
        inputs=tuple(edge("s_axis", program.inputs, spec.inlets)),
        outputs=tuple(edge("m_axis", program.outputs, spec.outlets)),
        clock_mhz=goal.clock_mhz,
        interval=timing.interval,
        latency=timing.latency,
        port_style=goal.ports,
        engine=plan,
    )


def _stage(plan: EnginePlan, cycles: int, goal: Goal) -> Stage:
    spec, technology = plan.spec, goal.technology
    rom_words = 0 if plan.external else len(plan.image)
    style, contents = technology.rom(len(plan.image), WORD_BITS)[0], "instructions and weights"
    rom = Rom(f"{ENGINE_STAGE}_image", "image", WORD_BITS, plan.image, style, contents)
    return Stage(
        name=ENGINE_STAGE,
        kind=ENGINE_STAGE,
        layer=ENGINE_STAGE,
        sources=(),
        summary=(
            f"layers take turns on {counted(spec.lanes, 'lane')} of "
            f"{counted(spec.fan_in, 'multiplier')}, with {counted(spec.scalers, 'scaler')}"
            + " and a vector unit"
            * bool(spec.vector)
        ),
        transports=False,
        blueprint=Blueprint(
            Engine, spec=spec, rom_words=rom_words, store_bits=plan.store.width if plan.store else 0
        ),
        inputs={},
        outputs={},
        roms=(rom,) if rom_words else (),
        cycles=cycles,
        products={ENGINE_STAGE: spec.lanes * spec.fan_in},
        macs=sum(layer.macs for layer in plan.layers),
        area=engine_area(spec, technology, rom_words, goal.memory.area),
    )
