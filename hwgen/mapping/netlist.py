"""Planned layers joined into a design, with ports, forks, converters and FIFOs between them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from hwgen.gateware.layer import windows_of
from hwgen.gateware.unrolled import CircuitSpec
from hwgen.graph import NameManager, identifier
from hwgen.integer.program import Port, Program
from hwgen.mapping import parts, timing
from hwgen.mapping.conversion import conversions
from hwgen.mapping.design import AxisPort, Design, Rom, Stage, Stream
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.flowing import Flowing
from hwgen.mapping.fusion import FusedUnit
from hwgen.mapping.layout import Layout
from hwgen.mapping.parts import Part
from hwgen.mapping.plan import Plan, Unit
from hwgen.mapping.ports import PortStyle, lane_bits
from hwgen.mapping.recurrence import Loop, settle
from hwgen.mapping.units.state import CueUnit, RecallUnit, watching


@dataclass(frozen=True)
class _Placed:
    name: str
    layer: str
    sources: tuple[str, ...]
    part: Part
    products: Mapping[str, int]
    feedback: tuple[str, ...] = ()


class Netlist:
    """`plans` are in running order; `carriers` names the value whose stream carries each value."""

    def __init__(
        self,
        program: Program,
        plans: Mapping[Unit, Plan],
        carriers: Mapping[str, str],
        style: PortStyle,
    ) -> None:
        self._program, self._carriers, self._style = program, carriers, style
        self._names = NameManager()
        self._placed: list[_Placed] = []
        self._streams: dict[str, Stream] = {}
        self._positions: dict[Unit, int] = {}
        self._queued: set[str] = set()
        self._unread: dict[str, list[Stream]] = {}
        self._wanted: dict[str, list[Layout | None]] = defaultdict(list)
        for unit, plan in plans.items():
            for value, layout in zip(unit.inputs, plan.inputs, strict=True):
                self._wanted[carriers[value.name]].append(layout)
        for name in (*(port.value for port in program.outputs), *program.fed_back):
            self._wanted[carriers[name]].append(None)
        self._flowing = Flowing(program, plans, carriers, style)

        # Layers choose their names first, so that they keep them.
        names = {unit: self._names.claim_identifier(unit.layer) for unit in plans}
        prefixes = NameManager()
        self._inputs = tuple(
            self._add_input(port, port_prefix("s_axis", port, program.inputs, prefixes))
            for port in program.inputs
        )
        for unit, plan in plans.items():
            self._add_layer(names[unit], unit, plan)
        self._outputs = tuple(
            self._add_output(port, port_prefix("m_axis", port, program.outputs, prefixes))
            for port in program.outputs
        )
        sinks = self._close_loops(plans)
        self._behaviours = [*(placed.part.behaviour for placed in self._placed), *sinks]

    @property
    def interval(self) -> int:
        return max(behaviour.cycles for behaviour in self._behaviours)

    @property
    def bottleneck(self) -> str:
        return max(self._placed, key=lambda placed: placed.part.behaviour.cycles).layer

    @property
    def unrolled(self) -> bool:
        """Whether the weights of any layer are adders, parallel or serial."""
        plans = [placed.part.plan for placed in self._placed if placed.part.plan]
        return any(p.circuit or any(f.digit_bits for f in p.foldings.values()) for p in plans)

    @property
    def latency(self) -> int:
        return self._timing.latency

    def depths(self) -> dict[Unit, timing.Depths]:
        return {unit: self._timing.depths[n] for unit, n in self._positions.items()}

    def areas(self, technology: Technology) -> list[tuple[str, Area]]:
        """Each stage's layer and area."""
        return [
            (placed.layer, technology.packed(placed.part.build(depths, technology)[1]))
            for placed, depths in zip(self._placed, self._timing.depths, strict=False)
        ]

    @cached_property
    def _timing(self) -> timing.Timing:
        return timing.analyse(self._behaviours)

    def design(self, technology: Technology, clock_mhz: float) -> Design:
        timed = self._timing
        return Design(
            program=self._program,
            stages=tuple(
                self._stage(placed, depths, technology)
                for placed, depths in zip(self._placed, timed.depths, strict=False)
            ),
            streams=self._streams,
            inputs=self._inputs,
            outputs=self._outputs,
            clock_mhz=clock_mhz,
            interval=timed.interval,
            latency=timed.latency,
            port_style=self._style,
        )

    def _add_input(self, port: Port, prefix: str) -> AxisPort:
        value = self._program.values[port.value]
        wanted = [layout for layout in self._wanted[value.name] if type(layout) is Layout]
        unread = Layout(value.size, value.size, value.shape[-1] if value.shape else 1)
        layout = min(
            (self._style.layout(self._program, port, inner) for inner in wanted or [unread]),
            key=lambda layout: layout.beats,
        )
        stream = Stream(self._claim(port.name, "port"), value.name, layout, value.range)
        # `clear_state` counts from the port, so no frame may wait between it and the first cue.
        is_watched = self._program.carries_state and port is self._program.inputs[0]
        queued = self._flowing.needs_queue(value.name, layout) and not is_watched
        part = parts.input_part(stream, self._style.framing, queued=queued)
        self._place(stream.name, port.name, part, stream)
        self._share(stream, port.name)
        return AxisPort(prefix, port, stream.name, layout, stream.range, lane_bits(stream.range))

    def _add_layer(self, name: str, unit: Unit, plan: Plan) -> None:
        inputs, flows = [], unit in self._flowing.units
        for value, layout in zip(unit.inputs, plan.inputs, strict=True):
            stream = self._converted(self._take(value.name), layout, unit.layer)
            direct = windows_of(plan.head) or unit in self._flowing.prompt
            if isinstance(unit, CueUnit):
                plan, direct = watching(plan, stream.layout, stream.width), True
            inputs.append(stream if direct else self._buffered(stream, unit.layer))
        output = Stream(name, unit.output.name, plan.output, unit.output.range)
        shell = parts.pipeline_part if flows else parts.layer_part
        part = shell(unit.kind, plan, tuple(inputs), name)
        self._positions |= dict.fromkeys(unit.members, len(self._placed))
        # An array that layers share counts for the first of them.
        products = dict.fromkeys(unit.layers, 0) | {unit.layers[0]: plan.multipliers}
        products = unit.products if isinstance(unit, FusedUnit) else products
        self._place(name, unit.layer, part, output, sources=unit.sources, products=products)
        self._share(output, unit.layer)

    def _close_loops(self, plans: Mapping[Unit, Plan]) -> list[timing.Behaviour]:
        """Takes each state's next values back to it, and returns the ends of those streams."""
        loops = []
        for unit, plan in plans.items():
            if isinstance(unit, RecallUnit):
                back = self._converted(self._take(unit.feedback.name), plan.output, unit.layer)
                position, cue = self._positions[unit], unit.inputs[0].name
                loops.append(Loop(unit.layer, position, cue, plan, back.name))
        paced = settle([placed.part.behaviour for placed in self._placed], loops) if loops else []
        for loop, plan in zip(loops, paced, strict=True):
            placed = self._placed[loop.position]
            cues = tuple(self._streams[intake.stream] for intake in placed.part.behaviour.intakes)
            part = parts.layer_part(placed.part.kind, plan, cues, placed.name)
            self._placed[loop.position] = replace(placed, part=part, feedback=(loop.feedback,))
        return [loop.sink() for loop in loops]

    def _add_output(self, port: Port, prefix: str) -> AxisPort:
        stream = self._take(port.value)
        layout = self._style.layout(self._program, port, stream.layout)
        stream = replace(self._converted(stream, layout, port.name), layout=layout)
        name = self._claim(port.name, "port")
        self._place(name, port.name, parts.output_part(stream, self._style.framing))
        return AxisPort(prefix, port, name, layout, stream.range, lane_bits(stream.range))

    def _share(self, stream: Stream, layer: str) -> None:
        """Give each reader of a value a stream of its own."""
        readers = len(self._wanted[stream.value])
        branches = [stream]
        if readers != 1:
            name = self._claim(layer, "fork")
            branches = [replace(stream, name=self._claim(name, str(n))) for n in range(readers)]
            part = parts.fork_part(stream, [branch.name for branch in branches])
            self._place(name, layer, part, *branches)
        self._unread[stream.value] = branches

    def _take(self, value: str) -> Stream:
        return self._unread[self._carriers[value]].pop(0)

    def _converted(self, stream: Stream, layout: Layout, layer: str) -> Stream:
        for conversion in conversions(stream.layout, layout):
            source = self._buffered(stream, layer)
            stream = replace(source, name=self._claim(layer, "lanes"), layout=conversion.result)
            part = parts.converter_part(source, conversion, stream.name)
            self._place(stream.name, layer, part, stream)
        return stream

    def _buffered(self, stream: Stream, layer: str) -> Stream:
        """A reader that makes beats wait needs them to come out of a queue."""
        if stream.name in self._queued:
            return stream
        buffered = replace(stream, name=self._claim(layer, "fifo"))
        self._place(buffered.name, layer, parts.fifo_part(stream, buffered.name), buffered)
        return buffered

    def _claim(self, text: str, role: str) -> str:
        return self._names.claim(f"{identifier(text)}_{role}")

    def _place(
        self,
        name: str,
        layer: str,
        part: Part,
        *outputs: Stream,
        sources: tuple[str, ...] = (),
        products: Mapping[str, int] | None = None,
    ) -> None:
        self._placed.append(_Placed(name, layer, sources, part, products or {}))
        self._streams.update({stream.name: stream for stream in outputs})
        if part.behaviour.burst:
            self._queued.update(part.behaviour.outputs)

    def _stage(self, placed: _Placed, depths: timing.Depths, technology: Technology) -> Stage:
        behaviour, plan = placed.part.behaviour, placed.part.plan
        blueprint, area, summary = placed.part.build(depths, technology)
        roms = tuple(
            Rom(
                name=self._claim(placed.name, rom.port),
                port=rom.port,
                width=rom.width,
                words=rom.fill(),
                style=rom.style_and_area(plan.technology if plan else technology)[0],
                contents=rom.contents,
                loaded=rom.loaded,
            )
            for rom in (plan.roms if plan else ())
        )
        for rom in (rom for rom in roms if not rom.loaded):
            area += (plan.technology if plan else technology).rom_saving(rom.words, rom.width) * -1
        core = plan.cores[0] if plan and plan.circuit else None
        inputs = (*(intake.stream for intake in behaviour.intakes), *placed.feedback)
        return Stage(
            name=placed.name,
            kind=placed.part.kind,
            layer=placed.layer,
            sources=placed.sources,
            summary=summary,
            transports=plan is None,
            blueprint=blueprint,
            inputs={f"i{n}": stream for n, stream in enumerate(inputs)},
            outputs={f"o{n}": stream for n, stream in enumerate(behaviour.outputs)},
            roms=roms,
            cycles=behaviour.cycles,
            products=placed.products,
            macs=plan.macs if plan else 0,
            area=technology.packed(area),
            circuit=plan.circuit if plan else None,
            circuit_module=core.module if isinstance(core, CircuitSpec) else "",
            foldings=plan.foldings if plan else {},
            behaviour=behaviour,
        )


def port_prefix(side: str, port: Port, ports: tuple[Port, ...], names: NameManager) -> str:
    return side if len(ports) == 1 else names.claim(f"{side}_{identifier(port.name, 'port')}")
