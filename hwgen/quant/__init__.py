"""Post-training quantization: from a float graph to one whose tensors are annotated."""

from hwgen.quant.assignment import assign
from hwgen.quant.calibrators import CALIBRATORS, Request
from hwgen.quant.quantizer import is_quantized, quantize, ranges
from hwgen.quant.reasons import explain
from hwgen.quant.recipe import Bits, Recipe, Widths
from hwgen.quant.repair import repair_float, repair_quantized
from hwgen.quant.statistics import Statistics
from hwgen.quant.targets import TARGETS, Target, load_target

__all__ = [
    "CALIBRATORS",
    "TARGETS",
    "Bits",
    "Recipe",
    "Request",
    "Statistics",
    "Target",
    "Widths",
    "assign",
    "explain",
    "is_quantized",
    "load_target",
    "quantize",
    "ranges",
    "repair_float",
    "repair_quantized",
]
