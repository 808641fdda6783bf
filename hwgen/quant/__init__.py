"""Post-training quantization: from a float graph to one whose tensors are annotated."""

from hwgen.quant.quantizer import is_quantized, quantize
from hwgen.quant.targets import TARGETS, Target

__all__ = ["TARGETS", "Target", "is_quantized", "quantize"]
