"""A gather from a table that is too large to lie in the activations at once."""

from dataclasses import dataclass, replace

from hwgen.gateware.engine.spec import WORD_BITS
from hwgen.integer.formula import clip, less
from hwgen.integer.primitives import Gather
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.mapping.engine.vector.indices import Index
from hwgen.mapping.engine.vector.kernels import Reader
from hwgen.mapping.engine.vector.tensors import Constants, Tensor
from hwgen.mapping.ports import lane_bits

PART_BYTES = 1 << 14


@dataclass(frozen=True, eq=False)
class TablePart:
    """The image brings these `rows` of the table to the place where the `first` ones lay.

    Only the tokens that fall into them are copied, so all parts together take a fixed time.
    """

    step: Gather
    rows: range
    first: Constants

    @property
    def constants(self) -> Constants:
        return replace(self.first, numbers=self.step.rows[self.rows.start : self.rows.stop].ravel())

    def write(self, read: Reader, result: Tensor) -> None:
        code, (count, width), rows = read.code, self.step.rows.shape, self.rows
        height = self.first.numbers.size // width  # the last part's copy must take as long
        code.constants[self.first.tensor.name] = self.first
        with code.loop(read.values[self.step.inputs[0]].size) as turn:
            token = read(self.step.inputs[0], turn)
            row = code.compute(lambda a: clip(a, 0, count - 1) - rows.start, token)
            outside = code.compute(lambda a: less(a, 0) + less(len(rows) - 1, a), row)
            with code.unless(outside, share=len(rows) / count):
                start = Index.of(replace(row, range=Range(0, height - 1))) * width
                place = Index.of(code.value(turn)) * width
                column = replace(code.number(0), range=Range(0, width - 1))
                with code.loop(width):
                    value = code.load(self.first.tensor, start + Index.of(column))
                    code.store(result, place + Index.of(column), value)
                    code.compute(lambda a: a + 1, column, into=column)


def table_parts(step: Gather, bits: int) -> list[TablePart]:
    """None for a table that is small."""
    (count, width), limits = step.rows.shape, Range.of(step.rows)
    height = max(1, PART_BYTES * 8 // (width * max(bits, lane_bits(limits))))
    if count <= 2 * height:
        return []
    size = height * width + -height * width % (WORD_BITS // 8)
    tensor = Tensor.of(
        Value(f"rows for {step.output}", (1, 1, size), limits), bits, lane_bits(limits)
    )
    first = Constants(tensor, step.rows[:height].ravel())
    return [
        TablePart(step, range(at, min(at + height, count)), first) for at in range(0, count, height)
    ]
