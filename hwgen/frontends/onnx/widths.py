"""Quantizers with a width, and perhaps a step, for each element."""

import numpy as np

from hwgen.frontends.onnx.call import Call, importer
from hwgen.frontends.onnx.grids import coded_constant, finite
from hwgen.ops import OPERATORS
from hwgen.ops.fixed_point import shared_grid


@importer("hwgen.FixedPoint")
def _fixed_point(call: Call) -> str:
    """The operator `fixed_point`, as the Keras frontend writes it."""
    step, low, high = (finite(call.real(index), "formats") for index in (1, 2, 3))
    rounding, wraps = call.attribute("rounding"), bool(call.attribute("wraps"))
    source = finite(call.real(0), "values") if call.is_constant(0) else call.activation(0)
    return in_own_widths(call, source, step, low, high, rounding, wraps=wraps)


def in_own_widths(
    call: Call,
    source: str | np.ndarray,
    step: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    rounding: str,
    *,
    wraps: bool = False,
) -> str:
    """A tensor or constant as `low` to `high` steps. All elements then share the finest step."""
    if (grid := shared_grid(step, low, high)) is None:
        raise ValueError(
            "its values fit no common format of 32 bits; narrow the widest, or coarsen the finest"
        )
    settings = {"rounding": rounding, "wraps": wraps}
    arrays = [np.asarray(x, np.float64) for x in (step, low, high)]
    if not isinstance(source, str):
        values = OPERATORS["fixed_point"].compute([x[None] for x in (source, *arrays)], settings)[0]
        return coded_constant(call, np.rint(values / grid.scale), grid.scale, 0)
    rank = len(call.shape(source))
    constants = [
        call.add_weights(role, np.array(x, ndmin=rank), np.float64)
        for role, x in zip(("step", "low", "high"), arrays, strict=True)
    ]
    result = call.add("fixed_point", [source, *constants], "", **settings)
    call.editor.update_tensor(result, quantization=grid, dtype="float32")
    return result
