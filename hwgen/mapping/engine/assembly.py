"""The engine and the stages beside it, joined into one design.

Stages are named for their turn and kind, and not for layers: another model may be loaded later.
"""

from collections.abc import Sequence
from dataclasses import replace

from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.engine.engine import Engine
from hwgen.gateware.engine.spec import WORD_BITS, EngineSpec
from hwgen.graph import NameManager, identifier
from hwgen.integer.program import Port
from hwgen.mapping.design import AxisPort, Design, Rom, Stage, Stream
from hwgen.mapping.devices.area import Area
from hwgen.mapping.engine.area import engine_area
from hwgen.mapping.engine.image import image_words
from hwgen.mapping.engine.jobs import stored_offset
from hwgen.mapping.engine.layers import layers_of
from hwgen.mapping.engine.partition import Partition
from hwgen.mapping.engine.plan import ENGINE_STAGE, EnginePlan
from hwgen.mapping.engine.schedule import Schedule
from hwgen.mapping.engine.sides import Side
from hwgen.mapping.engine.timing import Timing, timing_of
from hwgen.mapping.goal import Goal
from hwgen.mapping.netlist import port_prefix
from hwgen.mapping.parts import fifo_part
from hwgen.mapping.timing import Depths
from hwgen.support.wording import counted

_LEAST_FIFO = 3


class Assembly:
    """The stages beside the engine, which are the same for an engine of any size."""

    def __init__(self, parts: Partition, sides: Sequence[Side], goal: Goal, pace: int) -> None:
        self.parts, self.sides, self._goal, self._pace = parts, sides, goal, pace
        self._names = NameManager([ENGINE_STAGE])
        self._stages: list[list[Stage]] = []
        self._streams: dict[str, Stream] = {}
        self._turns: dict[str, int] = {}
        self._ports: dict[Port, AxisPort] = {}
        self._ends: dict[Port, Stream] = {}
        for turn, side in enumerate(sides):
            self._add_side(turn, side)

    @property
    def area(self) -> Area:
        return sum((stage.area for stages in self._stages for stage in stages), Area())

    @property
    def multipliers(self) -> int:
        return sum(side.design.multipliers for side in self.sides)

    def design(self, schedule: Schedule, spec: EngineSpec, *, external: bool) -> Design:
        program, prefixes = self.parts.program, NameManager()
        timing = timing_of(schedule, spec, self.sides, self._goal.memory)
        plan = EnginePlan(
            spec=spec,
            image=image_words(schedule, spec),
            external=external,
            instructions=len(schedule.instructions),
            layers=layers_of(schedule, timing),
            turns=self._turns,
            side_pace=self._pace,
            store=self._goal.memory.store,
        )
        first, *later = self._stages

        def named(side: str, ports: tuple[Port, ...]) -> tuple[AxisPort, ...]:
            return tuple(
                replace(self._ports[port], prefix=port_prefix(side, port, ports, prefixes))
                for port in ports
            )

        return Design(
            program=program,
            stages=(*first, self._engine(plan, timing), *(s for turn in later for s in turn)),
            streams=self._streams,
            inputs=named("s_axis", program.inputs),
            outputs=named("m_axis", program.outputs),
            clock_mhz=self._goal.clock_mhz,
            interval=timing.interval,
            latency=timing.latency,
            port_style=self._goal.ports,
            engine=plan,
        )

    def _add_side(self, turn: int, side: Side) -> None:
        design, stages = side.design, list[Stage]()
        edges = {port.stage: port for port in design.inputs + design.outputs}
        fed = {*side.sent, *side.passed}
        feeding = {*side.received, *side.handed.values()}
        renamed: dict[str, str] = {}
        for stage in design.stages:
            edge = edges.get(stage.name)
            inner = edge.port if edge and edge.port in fed | feeding else None
            name = self._names.claim(f"turn{turn}_{'fifo' if inner else identifier(stage.kind)}")
            for port, old in stage.outputs.items():
                own = name if len(stage.outputs) == 1 else self._names.claim(f"{name}_{port}")
                renamed[old] = self._add_stream(design.streams[old], own, turn).name
            stage = replace(
                stage,
                name=name,
                inputs={port: renamed[old] for port, old in stage.inputs.items()},
                outputs={port: renamed[old] for port, old in stage.outputs.items()},
                roms=tuple(replace(rom, name=f"{name}_{rom.port}") for rom in stage.roms),
            )
            if inner:
                stage = self._crossing(stage, inner, turn, side)
            elif edge:
                self._ports[edge.port] = replace(edge, stage=name)
            stages.append(stage)
        self._stages.append(stages)

    def _crossing(self, stage: Stage, port: Port, turn: int, side: Side) -> Stage:
        """A FIFO in the place of a port that does not leave the core."""
        if stage.inputs:
            source = self._streams[stage.inputs["i0"]]
            result = self._ends[port] = self._add_stream(source, stage.name, turn)
        elif port in side.passed:
            earlier = self.sides[self.parts.made_in[port.value]]
            source, result = self._ends[earlier.handed[turn, port.value]], self._streams[stage.name]
        else:
            result = self._streams[stage.name]
            source = self._ends[port] = self._add_stream(result, self._names.claim("sent"), turn)
        whole = port is not side.unbuffered and port not in side.passed
        needed = stage.blueprint.parameters.get("depth", 0)
        depth = max(_LEAST_FIFO, needed, source.layout.beats * whole)
        part = fifo_part(source, result.name)
        blueprint, area, summary = part.build(Depths((), depth), self._goal.technology)
        makers = (s.name for s in self.parts.program.steps if s.output == port.value)
        return replace(
            stage,
            kind=part.kind,
            layer=next(makers, port.name),
            summary=summary,
            blueprint=blueprint,
            area=area,
            inputs={"i0": source.name},
            outputs={"o0": result.name},
        )

    def _add_stream(self, like: Stream, name: str, turn: int) -> Stream:
        self._streams[name], self._turns[name] = replace(like, name=name), turn
        return self._streams[name]

    def _engine(self, plan: EnginePlan, timing: Timing) -> Stage:
        spec, technology = plan.spec, self._goal.technology
        received = [self._ends[port] for side in self.sides for port in side.received]
        sent = [self._ends[port] for side in self.sides for port in side.sent]
        inputs = {f"i{index}": stream for index, stream in enumerate(received)}
        outputs = {f"o{index}": stream for index, stream in enumerate(sent)}
        ranges = {port: stream.range for port, stream in (inputs | outputs).items()}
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
            ),
            transports=False,
            blueprint=Blueprint(
                Engine,
                spec=spec,
                widths={port: values.bits for port, values in ranges.items()},
                signed=tuple(port for port, values in ranges.items() if values.signed),
                offset=tuple(p for p, v in ranges.items() if stored_offset(v, spec.value_bits)),
                rom_words=rom_words,
                store_bits=plan.store.width if plan.store else 0,
            ),
            inputs={port: stream.name for port, stream in inputs.items()},
            outputs={port: stream.name for port, stream in outputs.items()},
            roms=(rom,) if rom_words else (),
            cycles=sum(timing.busy + timing.waits),
            products={ENGINE_STAGE: spec.lanes * spec.fan_in},
            macs=self.parts.macs,
            area=engine_area(spec, technology, rom_words),
        )
