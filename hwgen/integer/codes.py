"""Minifloat activations as short codes, which are decoded only where arithmetic needs the numbers.

A code counts the format's values from zero, and is negative where its number is. So codes keep the
order of their numbers, and whatever only moves values or picks the largest can work on codes.
"""

from dataclasses import replace

from hwgen.graph import NameManager
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.primitives import (
    Concat,
    Decode,
    Elementwise,
    Encode,
    Pool,
    Primitive,
    Rearrange,
    Reduce,
    Reduction,
    Reshape,
)
from hwgen.integer.program import Program, Value
from hwgen.integer.range import Range
from hwgen.integer.terms import Operation, Term


def code_of(number: int, mantissa_bits: int) -> int | None:
    """None if the number has more digits than the mantissa holds."""
    exponent = max(abs(number).bit_length() - mantissa_bits - 1, 0)
    mantissa, rest = divmod(abs(number), 1 << exponent)
    return None if rest else ((exponent << mantissa_bits) + mantissa) * (-1 if number < 0 else 1)


def code_range(numbers: Range, mantissa_bits: int) -> Range | None:
    low, high = (code_of(end, mantissa_bits) for end in (numbers.low, numbers.high))
    return None if low is None or high is None else Range(low, high)


def encoding(fine: Range, codes: Range, mantissa_bits: int, guard_bits: int) -> tuple[Term, ...]:
    """The formula of an `Encode`."""

    def nearest(value: formula.Expression) -> formula.Expression:
        size, kept = _size(value), mantissa_bits + 1
        exponent = formula.bit_length(size >> guard_bits + kept)
        mantissa = formula.shift_right(size, exponent + guard_bits, Rounding.HALF_EVEN)
        # The leading 1 of a normal number carries into the exponent.
        return _signed_as(value, (exponent << mantissa_bits) + mantissa, codes)

    return formula.trace(nearest, [fine], "")


def decoding(codes: Range, numbers: Range, mantissa_bits: int) -> tuple[Term, ...]:
    """The formula of a `Decode`."""

    def number(code: formula.Expression) -> formula.Expression:
        size, mask = _size(code), (1 << mantissa_bits) - 1
        significand = (size & mask) + (formula.less(mask, size) << mantissa_bits)
        exponent = formula.maximum((size >> mantissa_bits) - 1, 0)
        return _signed_as(code, significand << exponent, numbers)

    return formula.trace(number, [codes], "")


def _size(value: formula.Expression) -> formula.Expression:
    return formula.maximum(formula.maximum(value, -value), 0) if value.range.signed else value


def _signed_as(
    value: formula.Expression, size: formula.Expression, limits: Range
) -> formula.Expression:
    """The limits change no value. They tell the proof of ranges what it cannot see."""
    if value.range.signed:
        size = formula.select(formula.less(value, 0), -size, size)
    return formula.clip(size, limits.low, limits.high)


def decode_late(program: Program) -> Program:
    """Moves work on codes, and every other reader has a `Decode` of its own just before it."""
    if not any(isinstance(step, Decode) for step in program.steps):
        return program
    rewrite = _LateDecoder(program)
    for step in program.steps:
        rewrite.take(step)
    return rewrite.result()


class _LateDecoder:
    def __init__(self, program: Program) -> None:
        self._program, self._readers = program, program.readers()
        self._values, self._names = dict(program.values), NameManager(program.values)
        self._steps: list[Primitive] = []
        self._codes: dict[str, tuple[Value, int]] = {}
        """For each value that is not computed yet, its codes and their mantissa's width."""

    def result(self) -> Program:
        used = {port.value for port in self._program.inputs} | {s.output for s in self._steps}
        values = {name: value for name, value in self._values.items() if name in used}
        return replace(self._program, values=values, steps=tuple(self._steps))

    def take(self, step: Primitive) -> None:
        if isinstance(step, Decode):
            self._codes[step.output] = self._values[step.inputs[0]], step.mantissa_bits
        elif not self._move_codes(step):
            self._steps.append(self._with_decoding(step))
            return
        if None in self._readers[step.output]:
            self._steps.append(self._decode(step.output, step, step.output))

    def _move_codes(self, step: Primitive) -> bool:
        picks = isinstance(step, Pool | Reduce) and step.reduction is Reduction.MAX
        moves = picks or isinstance(step, Concat | Rearrange | Reshape)
        if not (moves and all(name in self._codes for name in step.inputs)):
            return False
        sources, widths = zip(*(self._codes[name] for name in step.inputs), strict=True)
        result, mantissa = self._values[step.output], widths[0]
        codes = code_range(result.range, mantissa)
        if isinstance(step, Pool | Rearrange):
            if (fill := code_of(step.fill, mantissa)) is None:
                return False
            step = replace(step, fill=fill)
        if codes is None or len(set(widths)) > 1:
            return False
        moved = Value(self._names.claim(f"{result.name}.codes"), result.shape, codes)
        self._values[moved.name], self._codes[result.name] = moved, (moved, mantissa)
        inputs = tuple(source.name for source in sources)
        self._steps.append(
            replace(step, inputs=inputs, output=moved.name, loaded=step.loaded and codes)
        )
        return True

    def _with_decoding(self, step: Primitive) -> Primitive:
        inputs = list(step.inputs)
        for index, name in enumerate(step.inputs):
            if name not in self._codes:
                continue
            decode = self._decode(name, step, self._names.claim(f"{name}.numbers"))
            if isinstance(step, Elementwise) and not isinstance(step, Encode):
                # A branch that waits for the other one then waits as codes.
                step = replace(step, terms=_spliced(step.terms, index, decode.terms))
                inputs[index] = decode.inputs[0]
            else:
                self._steps.append(decode)
                inputs[index] = decode.output
        return replace(step, inputs=tuple(inputs))

    def _decode(self, name: str, layer: Primitive, output: str) -> Decode:
        (codes, mantissa), numbers = self._codes[name], self._values[name]
        self._values[output] = replace(numbers, name=output)
        return Decode(
            name=layer.name,
            sources=layer.sources,
            inputs=(codes.name,),
            output=output,
            terms=decoding(codes.range, numbers.range, mantissa),
            mantissa_bits=mantissa,
        )


def _spliced(terms: tuple[Term, ...], index: int, first: tuple[Term, ...]) -> tuple[Term, ...]:
    """`terms`, whose input `index` goes through the formula `first` beforehand."""
    found: list[Term] = []
    places: list[int] = []
    for term in terms:
        if term.operation is Operation.INPUT and term.parameter == index:
            start = len(found)
            for each in first:
                each = replace(each, operands=tuple(start + place for place in each.operands))
                is_input = each.operation is Operation.INPUT
                found.append(replace(each, parameter=index) if is_input else each)
        else:
            found.append(replace(term, operands=tuple(places[place] for place in term.operands)))
        places.append(len(found) - 1)
    return tuple(found)
