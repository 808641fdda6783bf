"""The Keras frontend. Keras loads the model, and each layer becomes a few ONNX nodes."""

from hwgen.frontends.keras import (  # noqa: F401  (they register)
    arithmetic,
    hgq,
    layers,
    moves,
    recurrent,
)
from hwgen.frontends.keras.call import LAYERS
from hwgen.frontends.keras.file import load_keras
from hwgen.frontends.keras.model import import_keras

__all__ = ["LAYERS", "import_keras", "load_keras"]
