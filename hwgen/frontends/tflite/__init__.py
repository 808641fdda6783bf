"""Reads TFLite files, which is also how TensorFlow models come in."""

from hwgen.frontends.tflite import (  # noqa: F401  (they register)
    arithmetic,
    functions,
    images,
    layers,
    logic,
    norms,
    products,
    recurrent,
    shapes,
    slicing,
    two_inputs,
)
from hwgen.frontends.tflite.call import IMPORTERS, Call
from hwgen.frontends.tflite.model import import_tflite, load_tflite

__all__ = ["IMPORTERS", "Call", "import_tflite", "load_tflite"]
