"""Neighbouring unrolled layers as one circuit, in one stage."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hwgen.gateware.unrolled import CircuitSpec
from hwgen.gateware.window import WindowSpec
from hwgen.integer.primitives import Conv, Primitive, Reshape
from hwgen.integer.program import Program
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.goal import Goal
from hwgen.mapping.plan import Choice, Plan, Unit
from hwgen.mapping.unrolled.eligibility import can_unroll
from hwgen.mapping.unrolled.pipeline import Pipelined, pipeline
from hwgen.mapping.unrolled.steps import unroll
from hwgen.mapping.unrolling import joined, own_steps, unrollable, vector_layout
from hwgen.support.wording import counted

_NODES_FOR_TWO_TRIES = 20_000
_NEARLY_FREE = 1.01

_HEADROOM = 1.9
"""A board's clock may be raised to what the folded layers reach. An unrolled layer must not hold
it back, and beside many pixels or other layers a few more registers cost no time."""


class FusedUnit(Unit):
    """Units with one result between them, whose folding is settled. `steps` has their reshapes."""

    kind = "unrolled"

    def __init__(
        self, program: Program, steps: Sequence[Primitive], plans: Mapping[Unit, Plan], goal: Goal
    ) -> None:
        super().__init__(program, steps)
        self.members = tuple(plans)
        self.products = Counter[str]()
        for member, plan in plans.items():
            self.products[member.layer] += plan.multipliers
        first, *others = self.products
        self.layer = f"{first} to {others[-1]}" if others else first
        self.sources = tuple(dict.fromkeys([*self.products, *self.sources]))

        entry = next(iter(plans.values()))
        vectors = entry.output.beats
        timed = _circuit(program, steps, _per_pixel(entry), goal)
        circuit = timed.circuit
        self.inputs = [program.values[bus.value] for bus in circuit.inputs]
        head, layouts = joined(self.inputs, vectors)
        if isinstance(entry.head, WindowSpec):
            head, layouts = entry.head, entry.inputs
        chain_ends = max(0, int(goal.technology.adder_cells))
        contents = circuit.nodes, circuit.inputs, circuit.outputs, timed.cycles
        core = CircuitSpec(
            module=f"circuit_{hashlib.sha256(repr(contents).encode()).hexdigest()[:8]}",
            widths=tuple(bus.bits for bus in circuit.inputs),
            result_bits=circuit.outputs[0].bits,
            latency=timed.latency,
        )
        self._plan = Plan(
            summary=f"{self.shapes()}, unrolled into {counted(timed.adders, 'adder')} "
            f"and {counted(timed.latency, 'register stage')}",
            inputs=layouts,
            output=vector_layout(self.output, vectors),
            bits=self.output.range.bits,
            head=head,
            cores=(core,),
            firings=vectors,
            multipliers=self.products.total(),
            macs=sum(plan.macs for plan in plans.values()),
            unrolled=Area(timed.logic_cells + chain_ends * timed.adders, timed.flip_flops),
            circuit=timed,
            foldings={k: v for plan in plans.values() for k, v in plan.foldings.items()},
        )

    def choices(self) -> list[Choice]:
        return [Choice(self._plan.firings, 0, self._plan.multipliers, None)]

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        return replace(self._plan, technology=technology)


def _circuit(
    program: Program, steps: Sequence[Primitive], per_pixel: bool, goal: Goal
) -> Pipelined:
    """Sparse layers have little to share, so their least depth can come at nearly no cost."""

    aims_at_latency = goal.fastest or not (goal.multipliers or goal.interval or goal.fps)
    own = {step.output for step in steps}
    is_part = any(isinstance(step, Conv) and step.output not in own for step in program.steps)
    # In a state's loop, every step waits for each register.
    overlaps = (per_pixel or is_part) and steps[-1].output not in program.looped
    clock_mhz = goal.clock_mhz * (
        _HEADROOM if overlaps and goal.capacity and aims_at_latency else 1
    )

    def build(depth: int) -> Pipelined:
        circuit = unroll(program, steps, per_pixel=per_pixel, extra_depth=depth)
        return pipeline(circuit, clock_mhz, goal.technology.fabric)

    deep = build(goal.adder_depth)
    if not goal.adder_depth or len(deep.circuit.nodes) > _NODES_FOR_TWO_TRIES:
        return deep
    flat = build(0)
    growth = max(flat.adders / max(deep.adders, 1), flat.logic_cells / max(deep.logic_cells, 1))
    quicker = (flat.latency, flat.period) < (deep.latency, deep.period)
    return flat if quicker and growth <= _NEARLY_FREE else deep


def _per_pixel(plan: Plan) -> bool:
    return plan.firings > 1 or isinstance(plan.head, WindowSpec)


@dataclass(eq=False)
class _Group:
    """Grows from its result towards its inputs. A window closes it: that has to be its head."""

    vectors: int
    per_pixel: bool
    members: list[Unit] = field(default_factory=list)
    reads: set[str] = field(default_factory=set)
    closed: bool = False


class Fuser:
    """Builds each circuit once, however often a search asks for it."""

    def __init__(self, program: Program, carriers: Mapping[str, str], goal: Goal) -> None:
        self._program, self._carriers, self._goal = program, carriers, goal
        self._units: dict[tuple[Unit, ...], FusedUnit] = {}
        self._plans: dict[tuple[FusedUnit, Technology], Plan] = {}

    def fused(self, plans: Mapping[Unit, Plan]) -> Mapping[Unit, Plan]:
        """`plans`, where unrolled layers have joined each other and the steps as fast as them."""
        if all(plan.unrolled is None for plan in plans.values()):
            return plans
        groups, result = self._groups(plans), {}
        for unit, plan in plans.items():
            members = tuple(groups[unit].members) if unit in groups else ()
            if all(plans[member].unrolled is None for member in members):
                result[unit] = plan
            elif unit is members[-1]:
                if members not in self._units:
                    parts = {member: plans[member] for member in members}
                    steps = self._steps(members)
                    self._units[members] = FusedUnit(self._program, steps, parts, self._goal)
                key = whole, prices = self._units[members], plans[members[0]].technology
                if key not in self._plans:
                    self._plans[key] = whole.plan(whole.choices()[0], prices)
                result[whole] = self._plans[key]
        return result

    def _groups(self, plans: Mapping[Unit, Plan]) -> dict[Unit, _Group]:
        """A unit joins the group that all its readers are in, so nothing leaves one halfway."""
        groups: dict[Unit, _Group] = {}
        readers: dict[str, set[_Group | None]] = defaultdict(set)
        for name in (*(port.value for port in self._program.outputs), *self._program.fed_back):
            readers[self._carriers[name]].add(None)
        for unit, plan in reversed(list(plans.items())):
            sources = {self._carriers[value.name] for value in unit.inputs}
            if self._takes_whole_vectors(unit, plan):
                result, windowed = unit.output.name, isinstance(plan.head, WindowSpec)
                group, *others = readers[result]
                if (
                    group is None
                    or others
                    or group.closed
                    or (group.vectors, group.per_pixel) != (plan.firings, _per_pixel(plan))
                    or (group.per_pixel and not self._keeps_pixels(result))
                    or (windowed and group.reads != {result})
                ):
                    group = _Group(plan.firings, _per_pixel(plan))
                group.members.insert(0, unit)
                group.reads = group.reads - {result} | sources
                group.closed, groups[unit] = windowed, group
            for source in sources:
                readers[source].add(groups.get(unit))
        return groups

    def _takes_whole_vectors(self, unit: Unit, plan: Plan) -> bool:
        if plan.unrolled is not None:
            return True
        vectors, values = plan.firings, (*unit.inputs, unit.output)
        return (
            not plan.multipliers
            and plan.pace == 1
            and not isinstance(plan.head, WindowSpec)
            and all(s.beats == vectors == s.size / s.lanes for s in (*plan.inputs, plan.output))
            and (vectors == 1 or all(value.size == vectors * value.shape[-1] for value in values))
            and unrollable(self._program, unit, per_pixel=vectors > 1)
        )

    def _keeps_pixels(self, value: str) -> bool:
        return all(
            can_unroll(self._program, step, per_pixel=True)
            for step in self._program.steps
            if isinstance(step, Reshape) and self._carriers[step.output] == value
        )

    def _steps(self, members: Sequence[Unit]) -> list[Primitive]:
        own = {step for member in members for step in own_steps(self._program, member)}
        inner = {member.output.name for member in members[:-1]}
        return [
            step
            for step in self._program.steps
            if step in own or (isinstance(step, Reshape) and self._carriers[step.output] in inner)
        ]
