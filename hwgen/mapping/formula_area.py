"""The area of the two cores that compute formulas."""

from functools import lru_cache, reduce

from hwgen.gateware.adder_tree import Term
from hwgen.gateware.formula_pipeline import FormulaPipelineSpec, Node
from hwgen.gateware.formula_sequencer import FormulaSequencerSpec
from hwgen.gateware.formula_sources import Constants, Number
from hwgen.gateware.operators import (
    Binary,
    BitLength,
    Extreme,
    Multiplier,
    RowProduct,
    Select,
    SerialMultiplier,
    Shifter,
)
from hwgen.gateware.products import BlockProduct
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.estimate import blocks_area, counter_area, estimate, tree_area


@lru_cache(maxsize=4096)
def multiplier_area(multiplier: Multiplier | SerialMultiplier, technology: Technology) -> Area:
    if isinstance(multiplier, SerialMultiplier):
        bits, digits = multiplier.source.width + 2, 2 * multiplier.passes
        return Area(4 * bits + digits + technology.adder_cells, 3 * bits + 2 * digits)
    terms = multiplier.product.outline()
    bits, halves = sum(term.shape.width for term in terms), multiplier.outline()
    area = sum((tree_area(half, technology) for half in halves), Area())
    if len(halves) > 1:
        upper = reduce(Term.plus, halves[1])
        area += Area(upper.shape.width, upper.shape.width + upper.shift)
    if isinstance(multiplier.product, BlockProduct):
        return area + blocks_area(multiplier.product, technology)
    return area + Area(bits * isinstance(multiplier.product, RowProduct))


def _lane_area(node: Node, operands: list[Node], technology: Technology) -> Area:
    bits = node.shape.width
    widest = max((operand.shape.width for operand in operands), default=0)
    match node.action:
        case Binary("lt"):
            return Area(widest * technology.comparison_cells, 1)
        case Binary() | Select():
            return Area(bits, bits)
        case Extreme(latency=latency):
            return Area(widest * technology.comparison_cells + bits, bits * latency)
        case Shifter(amount_bits=levels, latency=latency):
            mean = (operands[0].shape.width + bits) / 2
            return Area(0.8 * mean * levels, mean * latency)
        case BitLength():
            return Area(1.5 * widest, widest / 2 + bits)
        case Multiplier() | SerialMultiplier() as multiplier:
            return multiplier_area(multiplier, technology)
    return Area()


@estimate.register
def _pipeline(spec: FormulaPipelineSpec, technology: Technology) -> Area:
    area = Area(flip_flops=spec.latency)
    for index, node in enumerate(spec.nodes):
        lane = _lane_area(node, [spec.nodes[operand] for operand in node.operands], technology)
        kept = len(spec.keepers(index))
        area += (lane + Area(flip_flops=node.shape.width * kept)) * node.lanes
        if isinstance(node.action, Constants):
            area += counter_area(node.action.words, node.action.repeats)
    return area


@estimate.register
def _sequencer(spec: FormulaSequencerSpec, technology: Technology) -> Area:
    held = sum(source.shape.width for source in spec.sources if not isinstance(source, Number))
    per_bit = Area(3 + 0.5 * len(spec.bases), 3)
    area = per_bit * spec.bits + Area(held + 1.5 * spec.latch_bits, held + spec.latch_bits)
    if spec.slots:
        area += technology.ram(max(spec.slots, 2), spec.bits)[1] + Area(spec.bits)
    return area + counter_area(spec.steps) + Area(20, 2 * spec.instruction.size)
