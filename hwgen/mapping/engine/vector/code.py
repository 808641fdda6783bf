"""Write a vector program in terms of loops, tensors and formulas.

with code.loop(size) as index:
    value = code.load(source, index)
    code.store(result, index, code.compute(lambda x: x * x >> 4, value))
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from hwgen.gateware.engine.vector_spec import VECTOR_BITS, VECTOR_STRIDE, Effect
from hwgen.gateware.formula_accumulator import Addend, Base, Guard
from hwgen.gateware.formula_sources import Number
from hwgen.integer.formula import Operand, trace
from hwgen.integer.range import Range
from hwgen.integer.terms import Operation, Term
from hwgen.mapping.engine.vector.indices import Cell, Index, Loop, SplitLoop, Variable
from hwgen.mapping.engine.vector.listing import Listing, Place, Pointer, Source, Step
from hwgen.mapping.engine.vector.tensors import Constants, Tensor
from hwgen.mapping.microcode import Microcode
from hwgen.support.errors import InputError

_EXAMINING = (Guard.ONLY_IF_BIT, Guard.CLEAR_IF_BIT)


@lru_cache(maxsize=256)  # every step of a loop asks for the same
def _assembled(terms: tuple[Term, ...]) -> tuple[Microcode, list[dict[str, int]]]:
    code = Microcode(terms, VECTOR_STRIDE, waits=False, room=VECTOR_BITS)
    return code, code.fields()[1:]


@dataclass
class _Block:
    """The body of `loop`, which runs `runs` times in all and then moves its `pointers` on."""

    loop: Loop | None
    runs: float
    steps: list[tuple[Step, float]] = field(default_factory=list)
    pointers: dict[Pointer, int] = field(default_factory=dict)


class Code:
    """`pitches` has the distance between two positions of each tensor that has gaps."""

    def __init__(
        self, layer: str, bits: int, pitches: Mapping[str, int], splits: Mapping[int, list[int]]
    ) -> None:
        self._layer, self._bits, self._pitches, self._splits = layer, bits, pitches, splits
        self.constants: dict[str, Constants] = {}
        self._blocks = [_Block(None, 1)]
        self._block = self._blocks[0]
        self._loops = 0
        self._steady: set[Cell] = set()
        self._pointers: dict[tuple[tuple[Loop, int], ...], Pointer] = {}
        self._scratch: dict[tuple[str, int], Cell] = defaultdict(Cell)

    @classmethod
    def written(
        cls, write: Callable[["Code"], None], layer: str, bits: int, pitches: Mapping[str, int]
    ) -> "Code":
        """Loops are split until no index needs a division that can be avoided."""
        splits: dict[int, list[int]] = {}
        while True:
            try:
                write(code := cls(layer, bits, pitches, splits))
            except SplitLoop as split:
                loop = split.loop
                counts = splits.setdefault(loop.key, [loop.count])
                counts[loop.level : loop.level + 1] = loop.count // split.inner, split.inner
            else:
                return code

    @property
    def listing(self) -> Listing:
        return Listing(self._blocks[0].steps)

    @contextmanager
    def loop(self, count: int) -> Iterator[Index]:
        self._loops += 1
        counts = self._splits.get(self._loops, [int(count)] if count > 1 else [])
        index = Index()
        for level, turns in enumerate(counts):
            loop = Loop(self._loops, level, turns)
            self._blocks.append(_Block(loop, self._blocks[-1].runs * turns))
            index += Index({loop: math.prod(counts[level + 1 :])})
        self._block = self._blocks[-1]
        yield index
        for turns in reversed(counts):
            self._close(turns)

    @contextmanager
    def unless(self, flag: Variable, share: float) -> Iterator[None]:
        """Steps that run only where `flag` is 0, as it is in this `share` of all turns.

        No index in them may hold a turn of their own loops, whose pointers would fall behind.
        """
        block, runs, after = self._block, self._block.runs, Step()
        self._add(Step(Base.ZERO, Addend.PLUS, flag.cell))
        self._add(Step(Base.KEEP, Addend.MINUS, Number(1), latch=True))
        self._add(Step(effect=Effect.JUMP, target=after))
        self._add(Step())
        block.runs = runs * share
        yield
        block.runs = runs
        self._add(after)
        self._add(Step())

    def number(self, value: int) -> Variable:
        return self.compute(lambda: int(value))

    def compute(
        self, function: Callable[..., Operand], *inputs: Variable, into: Variable | None = None
    ) -> Variable:
        """`function` takes a `formula.Expression` for each input. `into` is overwritten."""
        terms = trace(function, [variable.range for variable in inputs], self._layer)
        return self.formula(terms, lambda term: inputs[term.parameter], into)

    def formula(
        self,
        terms: tuple[Term, ...],
        given: Callable[[Term], Variable],
        into: Variable | None = None,
    ) -> Variable:
        """`given` provides the inputs and the arrays of constants."""
        code, steps = _assembled(terms)
        if code.bits > VECTOR_BITS:
            raise InputError(
                f"Layer {self._layer!r} computes with {code.bits} bits, and an engine has "
                f"{VECTOR_BITS}. Quantize its inputs to fewer bits, or use --architecture stream."
            )
        leaves: dict[int | Number, Source] = {
            source: source if isinstance(source, Number) else given(terms[source]).cell
            for source in code.sources
            if isinstance(source, Number) or terms[source].operation is not Operation.LOOKUP
        }
        for fields in steps:
            base, addend, guard = Base(fields["base"]), Addend(fields["addend"]), fields["guard"]
            operand: Source | None = None
            if fields["recall"]:
                operand = self._scratch["term", fields["operand"]]
            elif addend is not Addend.NONE:
                source = code.sources[fields["operand"]]
                operand = leaves.get(source) or self._look_up(terms, source)
            examines = addend is Addend.DIGIT or guard in _EXAMINING
            self._add(
                Step(
                    base,
                    addend,
                    operand,
                    self._scratch["term", fields["slot"]] if fields["store"] else None,
                    guard=Guard(guard),
                    bit=fields["bit"] if examines else None,
                    latch=bool(fields["latch"]),
                )
            )
        return self._keep(into or Variable(Cell(), terms[-1].range))

    def constant(self, array: np.ndarray) -> Tensor:
        constants = Constants.of(array, self._bits)
        return self.constants.setdefault(constants.tensor.name, constants).tensor

    def fresh(self) -> Variable:
        self._add(Step(Base.ZERO, Addend.PLUS, effect=Effect.FRESH))
        return self._keep(Variable(Cell(), Range(0, 1)))

    def load(self, tensor: Tensor, index: Index, into: Cell | None = None) -> Variable:
        """The number at a row-major `index`. It is read outside the loops that do not move it."""
        address = self._address(tensor, index)
        if all(isinstance(term, Loop) for term in address.factors) and not into:
            moving = [block for block in self._blocks if block.loop in address.factors]
            self._block = (moving or self._blocks[:1])[-1]
        self._point(tensor, address)
        for limb in range(tensor.limbs):
            signed = tensor.signed and limb == tensor.limbs - 1
            effect = Effect.TAKE_SIGNED if signed else Effect.TAKE
            slot = self._scratch["limb", limb] if limb < tensor.limbs - 1 else None
            self._add(Step(Base.ZERO, Addend.PLUS, slot=slot, effect=effect))
        for limb in reversed(range(tensor.limbs - 1)):
            self._double(self._bits - 2)
            self._add(Step(Base.QUADRUPLE, Addend.PLUS, self._scratch["limb", limb]))
        if tensor.offset:
            self._add(Step(Base.KEEP, Addend.PLUS, Number(tensor.offset)))
        result = self._keep(Variable(into or Cell(), tensor.range))
        if not (address.factors or into):
            self._steady.add(result.cell)
        self._block = self._blocks[-1]
        return result

    def store(self, tensor: Tensor, index: Index, variable: Variable) -> None:
        self._point(tensor, self._address(tensor, index))
        self._add(Step(Base.ZERO, Addend.PLUS, variable.cell))
        if tensor.offset:
            self._add(Step(Base.KEEP, Addend.MINUS, Number(tensor.offset)))
        self._mark(effect=Effect.WRITE)
        for _ in range(tensor.limbs - 1):
            for _ in range(self._bits // VECTOR_STRIDE):
                self._add(Step(Base.STRIDE))
            self._mark(effect=Effect.WRITE)

    def value(self, index: Index) -> Variable:
        self._sum(index, Number(index.constant))
        return self._keep(Variable(Cell(), index.range))

    def divide(self, index: Index, divisor: int) -> tuple[Index, Index]:
        """The quotient and the rest."""
        quotient, rest = index.divided(divisor := int(divisor))
        if rest.range.high < divisor:
            return quotient, rest
        # A product with the rounded reciprocal is exact at this precision.
        shift = rest.range.high.bit_length() + (divisor - 1).bit_length()
        number = self.value(rest)
        more = self.compute(lambda n: n * -(-(1 << shift) // divisor) >> shift, number)
        left = Variable(Cell(), Range(0, divisor - 1))
        self.compute(lambda n, wholes: n - wholes * divisor, number, more, into=left)
        return quotient + Index.of(more), Index.of(left)

    def digits(self, index: Index, shape: Sequence[int]) -> list[Index]:
        """The coordinates in `shape` of a row-major `index`."""
        found: list[Index] = []
        for size in reversed(shape[1:]):
            index, digit = self.divide(index, size)
            found.insert(0, digit)
        return [index, *found]

    def _address(self, tensor: Tensor, index: Index) -> Index:
        """In entries from the tensor's start."""
        if tensor.name not in self._pitches:
            return index * tensor.limbs
        position, channel = self.divide(index, tensor.row)
        return position * self._pitches[tensor.name] + channel * tensor.limbs

    def _point(self, tensor: Tensor, address: Index) -> None:
        self._sum(address, Place(tensor.name, address.constant))
        self._mark(effect=Effect.POINT)

    def _sum(self, index: Index, constant: Source) -> None:
        """Into the accumulator. One variable times a power of two needs no formula, whose slots
        and latch may be in use by the formula that looks something up. What no loop changes is
        worked out before them."""
        variables = {t: f for t, f in index.factors.items() if isinstance(t, Variable)}
        factors = list(variables.values())
        if len(factors) == 1 and factors[0] > 0 and factors[0].bit_count() == 1:
            self._add(Step(Base.ZERO, Addend.PLUS, next(iter(variables)).cell))
            self._double(factors[0].bit_length() - 1)
        elif factors:
            block = self._block
            if self._steady.issuperset(variable.cell for variable in variables):
                self._block = self._blocks[0]
            total = self.compute(
                lambda *all_: sum(x * f for x, f in zip(all_, factors, strict=True)), *variables
            )
            self._block = block
            self._add(Step(Base.ZERO, Addend.PLUS, total.cell))
        self._add(Step(Base.KEEP if factors else Base.ZERO, Addend.PLUS, constant))
        if len(variables) < len(index.factors):
            self._add(Step(Base.KEEP, Addend.PLUS, self._pointer(index)))

    def _pointer(self, index: Index) -> Pointer:
        """The loops' share of `index`. Each loop adds its factor, less what the next one added."""
        loops = [block.loop for block in self._blocks if block.loop]
        while loops[-1] not in index.factors:
            loops.pop()
        key = tuple((loop, index.factors.get(loop, 0)) for loop in loops)
        pointer = self._pointers.setdefault(key, Pointer(len(self._pointers)))
        added = 0
        for block, (loop, factor) in reversed(list(zip(self._blocks[1:], key, strict=False))):
            block.pointers[pointer], added = factor - added, factor * loop.count
        return pointer

    def _look_up(self, terms: Sequence[Term], position: int | Number) -> Cell:
        """The entry for the index in the accumulator."""
        assert isinstance(position, int)
        term, cell = terms[position], self._scratch["entry", 0]
        index = self._keep(Variable(cell, terms[term.operands[0]].range))
        return self.load(self.constant(term.array), Index.of(index), cell).cell

    def _close(self, turns: int) -> None:
        body, counter = self._blocks[-1], self._scratch["counter", len(self._blocks)]
        self._add(Step(Base.ZERO, Addend.PLUS, counter))
        self._add(Step(Base.KEEP, Addend.MINUS, Number(1), counter, latch=True))
        for pointer, distance in body.pointers.items():
            if distance:
                self._add(Step(Base.ZERO, Addend.PLUS, pointer))
                self._add(Step(Base.KEEP, Addend.PLUS, Number(distance), pointer))
        self._add(Step(effect=Effect.JUMP, target=body.steps[0][0]))
        self._add(Step())
        self._blocks.pop()
        self._block = self._blocks[-1]
        self._add(Step(Base.ZERO, Addend.PLUS, Number(turns - 1), counter))
        self._block.steps += body.steps

    def _double(self, times: int) -> None:
        for base in [Base.QUADRUPLE] * ((times + 1) // 2) + [Base.HALVE] * (times % 2):
            self._add(Step(base))

    def _keep(self, variable: Variable) -> Variable:
        """The accumulator becomes `variable`."""
        if self._block.steps[-1][0].slot not in (None, variable.cell):
            self._add(Step())
        self._mark(slot=variable.cell)
        return variable

    def _mark(self, **fields: Cell | Effect) -> None:
        last, runs = self._block.steps[-1]
        if "effect" in fields and last.effect:
            self._add(last := Step())
        self._block.steps[-1] = replace(last, **fields), runs  # type: ignore[arg-type]

    def _add(self, step: Step) -> None:
        """A number that the accumulator still holds is not loaded again."""
        steps = self._block.steps
        loads = (step.base, step.addend, step.guard) == (Base.ZERO, Addend.PLUS, Guard.NONE)
        if loads and steps and step.operand and steps[-1][0].slot == step.operand:
            if not (step.slot or step.latch):
                return
            step = replace(step, base=Base.KEEP, addend=Addend.NONE, operand=None)
        steps.append((step, self._block.runs))
