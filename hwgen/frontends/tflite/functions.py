"""Importers for functions of one value."""

import numpy as np

from hwgen.frontends.casts import add_cast
from hwgen.frontends.tflite.call import IMPORTERS, Call
from hwgen.ops.functions import FUNCTIONS

_PLAIN = {row.tflite: name for name, row in FUNCTIONS.items() if row.tflite}


def _applied(call: Call, operator: str, *constants: str, **attributes: object) -> str:
    return call.rounded(call.add(operator, [call.operand().name, *constants], **attributes))


@IMPORTERS.register(*_PLAIN)
def _plain(call: Call) -> str:
    return _applied(call, _PLAIN[call.operator.kind])


@IMPORTERS.register("NEG")
def _negate(call: Call) -> str:
    return _applied(call, "mul", call.add_constant(np.float32(-1)))


@IMPORTERS.register("RELU_0_TO_1")
def _unit_clip(call: Call) -> str:
    return _applied(call, "clip", low=0.0, high=1.0)


@IMPORTERS.register("GELU")
def _gelu(call: Call) -> str:
    return _applied(call, "gelu", approximate=bool(call.option("Approximate")))


@IMPORTERS.register("LEAKY_RELU")
def _leaky_relu(call: Call) -> str:
    return _applied(call, "leaky_relu", alpha=float(call.option("Alpha")))


@IMPORTERS.register("PRELU")
def _prelu(call: Call) -> str:
    call.constant(1, "slopes")
    slopes = call.input(1)
    if not np.isfinite(slopes.real_data).all():
        raise ValueError("there is NaN or infinity in its slopes")
    if slopes.quantization and not call.result.quantization:  # the target chooses their codes
        return _applied(call, "prelu", call.add_constant(slopes.real_data.astype(np.float32)))
    return _applied(call, "prelu", slopes.name)


@IMPORTERS.register("CAST")
def _cast(call: Call) -> str:
    for tensor in (call.input(), call.result):
        grid = tensor.quantization
        if grid is not None and (grid.scale != 1 or grid.zero_point):
            raise ValueError(
                f"it ignores the scale of {tensor.name!r}; use QUANTIZE or DEQUANTIZE there"
            )
    return call.rounded(add_cast(call.editor, call.input().name, call.result.dtype, call.name))
