"""Functions of one value, each in one row.

The row is all that hwgen knows of a function. The importers, the lowering, fine-tuning, the ONNX
export, the operator page and the tests read it.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hwgen.ops.operator import OPERATORS, Arrays, Attributes, Operator, Traits
from hwgen.ops.signature import takes

EVERYWHERE = (-math.inf, math.inf)


def function_operator(
    function: Callable[..., np.ndarray], summary: str = "", limits: str = "", **facts: Any
) -> Operator:
    """The operator `function(values, **attributes)`, with `facts` as further traits."""

    def compute(inputs: Arrays, attributes: Attributes) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            return function(inputs[0], **attributes)

    return Operator(
        lambda shapes, attributes: shapes[0],
        compute,
        Traits(elementwise=True, curved=True, **facts),
        summary=summary,
        limits=limits,
    )


@dataclass(frozen=True)
class Function:
    """What a row holds besides its `Operator`.

    Attributes:
        onnx: The ONNX operator that means the same, with `settings` as its attributes.
        tflite: The TFLite operator that means the same with the default settings.
        torch: The function in `torch.nn.functional` that takes `settings` in their order. It only
            makes fine-tuning quicker.
        settings: The attributes, with their defaults.
        domain: An input outside these limits counts as the nearer one.
    """

    onnx: str = ""
    tflite: str = ""
    torch: str = ""
    settings: Mapping[str, float] = field(default_factory=dict)
    domain: tuple[float, float] = EVERYWHERE


FUNCTIONS: dict[str, Function] = {}


def _row(
    name: str, formula: Callable[..., np.ndarray], row: Function, *texts: str, **facts: Any
) -> None:
    def function(x: np.ndarray, **given: float) -> np.ndarray:
        if row.domain != EVERYWHERE:
            x = np.clip(x, *row.domain) + 0.0  # no code stands for a negative zero
        return formula(x, **{**row.settings, **given})

    signature = takes(1, None, **{key: type(value) for key, value in row.settings.items()})
    OPERATORS.add(name, replace(function_operator(function, *texts, **facts), signature=signature))
    FUNCTIONS[name] = row


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def _erf(x: np.ndarray) -> np.ndarray:
    from scipy.special import erf  # slow to import, and few models need it

    return erf(x)


def _gelu(x: np.ndarray, approximate: bool) -> np.ndarray:
    if approximate:
        return x * _sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))
    return x * (1 + _erf(x * 0.5**0.5)) / 2


def _elu(x: np.ndarray, alpha: float) -> np.ndarray:
    return np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x)


def _softsign(x: np.ndarray) -> np.ndarray:
    finite = np.nan_to_num(x)
    return finite / (1 + np.abs(finite))


def _shrink(x: np.ndarray, lambd: float, bias: float) -> np.ndarray:
    single = x.astype(np.float32)
    return np.where(single < -lambd, x + bias, np.where(single > lambd, x - bias, 0))


_POSITIVE, _UNIT = (0.0, math.inf), (-1.0, 1.0)
_BEYOND_ONE = "Values beyond ±1 count as ±1."
_WHOLE_SCALE = "The result's scale is 1, or a larger whole number if its range needs one."

# fmt: off
_row("sigmoid", _sigmoid, Function("Sigmoid", "LOGISTIC", "sigmoid"),
     "1 / (1 + exp(-x)).", rises=True, fixed_range=(0.0, 1.0))
_row("tanh", np.tanh, Function("Tanh", "TANH", "tanh"),
     "The hyperbolic tangent.", rises=True, fixed_range=_UNIT)
_row("erf", _erf, Function("Erf"), "The error function.", rises=True)
_row("gelu", _gelu, Function(settings={"approximate": False}),
     "x times the normal distribution's integral; with `approximate`, by tanh.")
_row("silu", lambda x: x * _sigmoid(x), Function(torch="silu"),
     "x * sigmoid(x), also called swish.")
_row("hard_swish", lambda x: x * np.clip(x + 3, 0, 6) / 6,
     Function("HardSwish", "HARD_SWISH", "hardswish"), "x * clip(x + 3, 0, 6) / 6.")
_row("elu", _elu, Function("Elu", "ELU", "elu", {"alpha": 1.0}),
     "x from zero upwards, and `alpha` * (exp(x) - 1) below.")
_row("selu", lambda x, alpha, gamma: gamma * _elu(x, alpha),
     Function("Selu", settings={"alpha": 1.6732631921768188, "gamma": 1.0507010221481323}),
     "`gamma` times the `elu` with `alpha`.")
_row("celu", lambda x, alpha: np.where(x < 0, alpha * np.expm1(x / (alpha or 1)), x),
     Function("Celu", settings={"alpha": 1.0}),
     "x from zero upwards, and `alpha` * (exp(x / `alpha`) - 1) below.")
_row("softplus", lambda x: np.logaddexp(0, x), Function("Softplus", torch="softplus"),
     "log(1 + exp(x)).", rises=True)
_row("softsign", _softsign, Function("Softsign"), "x / (1 + abs(x)).", rises=True)
_row("leaky_relu", lambda x, alpha: np.where(x < 0, alpha * x, x),
     Function("LeakyRelu", torch="leaky_relu", settings={"alpha": 0.01}),
     "x from zero upwards, and `alpha` * x below.",
     negative_slope=lambda constants, attributes: np.array(attributes.get("alpha", 0.01)))
_row("thresholded_relu", lambda x, alpha: np.where(x.astype(np.float32) > alpha, x, 0),
     Function("ThresholdedRelu", settings={"alpha": 1.0}), "x where it is above `alpha`, else 0.")
_row("abs", np.abs, Function("Abs", "ABS"),
     "The magnitude.", negative_slope=lambda constants, attributes: np.array(-1))
_row("hard_shrink", lambda x, threshold: _shrink(x, threshold, 0),
     Function(torch="hardshrink", settings={"threshold": 0.5}),
     "x where its magnitude is above `threshold`, else 0. Pruning activations adds it.",
     rises=True, keeps_scale=True)
_row("shrink", _shrink, Function("Shrink", settings={"lambd": 0.5, "bias": 0.0}),
     "x + `bias` below -`lambd`, x - `bias` above `lambd`, and 0 between.")

_row("exp", np.exp, Function("Exp", "EXP"),
     "The exponential function.", rises=True, saturates=True)
_row("expm1", np.expm1, Function("Expm1"), "exp(x) - 1.", rises=True, saturates=True)
_row("log", np.log, Function("Log", "LOG", domain=_POSITIVE),
     "The natural logarithm.", "Zero and negative values give the lowest code.",
     rises=True, saturates=True)
_row("log1p", np.log1p, Function("Log1p", domain=(-1.0, math.inf)),
     "log(1 + x).", "Values up to -1 give the lowest code.", rises=True, saturates=True)
_row("sqrt", np.sqrt, Function("Sqrt", "SQRT", domain=_POSITIVE),
     "The square root.", "Negative values give 0.", rises=True)
_row("rsqrt", lambda x: 1 / np.sqrt(x), Function(tflite="RSQRT", domain=_POSITIVE),
     "1 / sqrt(x).", "Zero and negative values give the highest code.", saturates=True)

_row("floor", np.floor, Function("Floor", "FLOOR"),
     "Rounds down.", _WHOLE_SCALE, rises=True, whole=True)
_row("ceil", np.ceil, Function("Ceil", "CEIL"),
     "Rounds up.", _WHOLE_SCALE, rises=True, whole=True)
_row("round", np.rint, Function("Round", "ROUND"),
     "The nearest whole number, with ties to the even one.", _WHOLE_SCALE, rises=True, whole=True)
_row("sign", np.sign, Function("Sign", "SIGN"),
     "-1, 0 or 1.", "A value that is rounded to zero before it gives 0.", rises=True, whole=True)

_row("sin", np.sin, Function("Sin", "SIN"), "The sine.")
_row("cos", np.cos, Function("Cos", "COS"), "The cosine.")
_row("tan", np.tan, Function("Tan"),
     "The tangent.", "Calibration data near a pole makes the result's steps coarse.")
_row("asin", np.arcsin, Function("Asin", domain=_UNIT),
     "The inverse sine.", _BEYOND_ONE, rises=True)
_row("acos", np.arccos, Function("Acos", domain=_UNIT), "The inverse cosine.", _BEYOND_ONE)
_row("atan", np.arctan, Function("Atan"), "The inverse tangent.", rises=True)
_row("sinh", np.sinh, Function("Sinh"), "The hyperbolic sine.", rises=True, saturates=True)
_row("cosh", np.cosh, Function("Cosh"), "The hyperbolic cosine.", saturates=True)
_row("asinh", np.arcsinh, Function("Asinh"), "The inverse hyperbolic sine.", rises=True)
_row("acosh", np.arccosh, Function("Acosh", domain=(1.0, math.inf)),
     "The inverse hyperbolic cosine.", "Values below 1 give 0.", rises=True)
_row("atanh", np.arctanh, Function("Atanh", domain=_UNIT),
     "The inverse hyperbolic tangent.", "Values from ±1 outwards give the last code on that side.",
     rises=True, saturates=True)
# fmt: on
