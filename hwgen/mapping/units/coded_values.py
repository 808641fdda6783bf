"""Stages that take or give minifloat activations as short codes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from amaranth import Shape

from hwgen.gateware.arrays.coded import ShiftArray, ShiftProduct, WeightCode
from hwgen.gateware.join import JoinSpec
from hwgen.gateware.minifloat import DecodeSpec, EncodeSpec, Encoding, ValueCode
from hwgen.gateware.window import WindowSpec
from hwgen.integer.primitives import Decode, Encode
from hwgen.integer.program import Program
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.estimate import estimate
from hwgen.mapping.layout import Layout
from hwgen.mapping.plan import Choice, Plan, Unit, shape_of, useful_factors
from hwgen.mapping.units.conv import ConvUnit
from hwgen.mapping.units.pointwise import PointwiseUnit
from hwgen.mapping.units.pool import PoolUnit
from hwgen.mapping.units.sliding import pixel_lanes
from hwgen.support.wording import counted


class _Coder:
    """Puts a decoder behind the head of a plan, and an encoder before its queue.

    Either of `steps` at the two ends may be such a step. The others are the `inner` ones.
    """

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        first, last, values = steps[0], steps[-1], program.values
        self.code: ValueCode | None = None
        self._encoding: Encoding | None = None
        if isinstance(first, Decode):
            sides = (shape_of(values[name].range) for name in (*first.inputs, first.output))
            self.code = ValueCode(first.mantissa_bits, *sides)
        if isinstance(last, Encode):
            sides = (shape_of(values[name].range) for name in (*last.inputs, last.output))
            self._encoding = Encoding(last.mantissa_bits, last.guard_bits, *sides)
        self.inner = [step for step in steps if not isinstance(step, Decode | Encode)]

    def around(self, plan: Plan, *, parted: bool = False) -> Plan:
        if self.code:
            plan = self._decoding(plan, self.code, parted)
        if self._encoding:
            encode = EncodeSpec(encoding=self._encoding, lanes=plan.output.lanes)
            plan = replace(plan, cores=(*plan.cores, encode), bits=self._encoding.code.width)
        return plan

    def _decoding(self, plan: Plan, code: ValueCode, parted: bool) -> Plan:
        head = plan.head
        if isinstance(head, WindowSpec):
            # A format's zero is 0 in every model, so a loadable stage need not load it.
            fill, lanes = code.of(head.fill or 0), head.lanes * head.scan.taps
            roms = tuple(rom for rom in plan.roms if rom.port != "fill")
            head = replace(head, source=code.code, result=code.code, fill=fill)
        else:
            assert isinstance(head, JoinSpec)
            lanes, roms = plan.inputs[0].lanes, plan.roms
            head = replace(head, widths=(lanes * code.code.width,))
        decode = DecodeSpec(code=code, lanes=lanes, parted=parted)
        return replace(plan, head=head, cores=(decode, *plan.cores), roms=roms)


class _Enclosed(Unit):
    """A unit of the inner steps, which reads and gives the codes."""

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        self._coder = _Coder(program, steps)
        super().__init__(program, self._coder.inner)
        before = steps[:1] if isinstance(steps[0], Decode) else []
        after = steps[-1:] if isinstance(steps[-1], Encode) else []
        self.steps = (*before, *self.steps, *after)
        self.inputs = [program.values[name] for name in steps[0].inputs]
        self.output = program.values[steps[-1].output]


class CodedConvUnit(_Enclosed, ConvUnit):
    """In logic, it multiplies the short significands and shifts their product."""

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        plans = [self._coder.around(super().plan(choice, technology))]
        if (code := self._coder.code) and not (choice.digit_bits or choice.tile):
            operands, inputs, outputs = self._block(choice)
            weights = operands.code or _whole_weights(operands.factor)
            if not weights.factors:
                product = ShiftProduct(code.parted, weights, code)
                array = ShiftArray(cast(Any, product), inputs, outputs)
                shifting = self._with_array(choice, array, technology)
                plans.append(self._coder.around(shifting, parted=True))
        return min(plans, key=lambda plan: technology.prices.of(_area(plan, technology)))

    def mixed_plans(self, choice: Choice, technology: Technology) -> list[Plan]:
        return [self._coder.around(plan) for plan in super().mixed_plans(choice, technology)]


def _whole_weights(shape: Shape) -> WeightCode:
    bits = max(2, shape.width + (not shape.signed))
    return WeightCode(0, bits - 1, Shape(bits, signed=True))


def _area(plan: Plan, technology: Technology) -> Area:
    return replace(plan, technology=technology).rough_area


class CodedPoolUnit(_Enclosed, PoolUnit):
    def plan(self, choice: Choice, technology: Technology) -> Plan:
        return self._coder.around(super().plan(choice, technology))


class CodedPointwiseUnit(_Enclosed, PointwiseUnit):
    def plan(self, choice: Choice, technology: Technology) -> Plan:
        return self._coder.around(super().plan(choice, technology))


class CodingUnit(Unit):
    """A decoder or an encoder that is part of no other stage."""

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        super().__init__(program, steps)
        self.kind = type(steps[0]).__name__.lower()
        self._coder = _Coder(program, steps)

    def choices(self) -> list[Choice]:
        return [
            Choice(Layout.of_tensor(self.output.shape, lanes).beats, lanes, 0, None)
            for lanes in (*useful_factors(self.output.shape[-1]), *pixel_lanes(self.output))
        ]

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        layout = Layout.of_tensor(self.output.shape, choice.lanes)
        plan = Plan(
            summary=f"{self.shapes()}, {counted(choice.lanes, 'value')} per cycle",
            inputs=(layout,),
            output=layout,
            bits=self.output.range.bits,
            head=JoinSpec(widths=(choice.lanes * self.inputs[0].range.bits,), repeats=(1,)),
            cores=(),
            firings=layout.beats,
        )
        return self._coder.around(plan)


@estimate.register
def _decode(spec: DecodeSpec, technology: Technology) -> Area:
    cost = spec.code.parting_cost if spec.parted else spec.code.decoding_cost
    return technology.area(cost * spec.lanes) + Area(0, spec.latency)


@estimate.register
def _encode(spec: EncodeSpec, technology: Technology) -> Area:
    return technology.area(spec.encoding.cost * spec.lanes) + Area(0, spec.latency)
