"""The ONNX frontend. An operator is supported by its entry in `IMPORTERS`."""

from hwgen.frontends.onnx import (  # noqa: F401  (they register)
    arithmetic,
    attention,
    channels_last,
    classical,
    conv_transpose,
    einsum,
    encoders,
    functions,
    layers,
    logic,
    norms,
    qonnx,
    quantized,
    recurrent,
    reductions,
    reshuffle,
    resize,
    scatter,
    selections,
    shapes,
    signals,
    slicing,
    two_inputs,
    widths,
)
from hwgen.frontends.onnx.call import IMPORTERS, Call, Importer, importer
from hwgen.frontends.onnx.file import load_onnx
from hwgen.frontends.onnx.model import import_onnx

__all__ = ["IMPORTERS", "Call", "Importer", "import_onnx", "importer", "load_onnx"]
