"""Functions of one value or of two, comparisons and booleans."""

import math

from onnx import TensorProto

from hwgen.ops import OPERATORS
from hwgen.ops.functions import FUNCTIONS

_PLAIN = "Relu Neg Sigmoid Tanh Mish HardSigmoid Gelu"
_LATER_OPSETS = {
    "expm1": lambda d, x: d.op("Sub", d.op("Exp", x), 1.0),
    "log1p": lambda d, x: d.op("Log", d.op("Add", x, 1.0)),
}
_COMPARISONS = "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal"


def function(d):
    return d.op(d.choice(*_PLAIN.split()), d.take())


def function_with_setting(d):
    x, kind = d.take(), d.choice("Clip", "LeakyRelu", "Elu", "Shrink", "PRelu", "Gelu", "Cast")
    if kind == "Clip":
        return d.op(kind, x, *d.choice((0.0, 6.0), (-1.0, 0.3), (0.5, 2.0), ("", -0.1)))
    if kind == "PRelu":
        return d.op(kind, x, d.weights(*d.narrower(d.shape(x)[1:])))
    if kind == "Shrink":
        return d.op(kind, x, lambd=0.4)
    if kind == "Gelu":
        return d.op(kind, x, approximate="tanh")
    if kind == "Cast":
        return d.op(kind, d.within(x, 100), to=d.choice(TensorProto.INT32, TensorProto.INT8))
    return d.op(kind, x, alpha=d.choice(0.1, 1.3, -2.0))


def function_of_row(d):
    """Several side by side, since the rows are many."""
    x, names = d.take(), [name for name, row in FUNCTIONS.items() if row.onnx]
    return [_of_row(d, x, name) for name in d.random.choice(names, 4, replace=False).tolist()]


def _of_row(d, x, name):
    row = FUNCTIONS[name]
    # Away from poles and overflow, where float32's error in the input decides the result.
    if OPERATORS[name].traits.saturates or name == "tan":
        x = d.within(x, 1.5)
    low, high = row.domain
    if high < math.inf:
        x = d.within(x, 0.95 * high)
    elif low > -math.inf:
        x = d.op("Add", d.positive(x), low) if low else d.positive(x)
    if name in _LATER_OPSETS:
        with d.own(name, x):
            return _LATER_OPSETS[name](d, x)
    return d.op(
        row.onnx, x, **{key: d.choice(0.3, value or 0.1) for key, value in row.settings.items()}
    )


def reciprocal(d):
    x = d.positive(d.take())
    if d.one_in(2):
        return d.op("Reciprocal", x)
    with d.own("rsqrt", x):
        return d.op("Reciprocal", d.op("Sqrt", x))


def gated(d):
    x = d.take()
    return d.op("Mul", x, d.op(d.choice("Sigmoid", "Sigmoid", "Tanh"), x))


def round_to_step(d):
    x, step = d.take(), d.choice(0.25, 0.1)
    with d.own("round_to_step", x, step=step):
        steps = d.op("Floor", d.op("Add", d.op("Abs", d.op("Div", x, step)), 0.5))
        return d.op("Mul", d.op("Mul", steps, d.op("Sign", x)), step)


def fixed_point(d):
    x, rounding = d.take(), d.choice("Floor", "Ceil")
    channels = range(d.shape(x)[-1])
    step, size = ([d.choice(*options) for _ in channels] for options in ((0.25, 0.5), (2.0, 8.0)))
    low, high = [-n for n in size], [n - 1 for n in size]
    with d.own("fixed_point", x, step, low, high, rounding=rounding.lower(), wraps=False):
        steps = d.op(rounding, d.op("Div", x, step))
        return d.op("Mul", d.op("Min", d.op("Max", steps, low), high), step)


def _other(d, x):
    """A second operand, computed or constant."""
    if d.one_in(3):
        return d.weights(*d.choice((), d.narrower(d.shape(x)[1:])))
    return d.partner(x)


def _either_order(d, first, second):
    return (second, first) if d.one_in(3) else (first, second)


def arithmetic(d):
    x, kind = d.take(), d.choice("Add", "Add", "Sub", "Mul", "Mul", "Min", "Max")
    return d.op(kind, *_either_order(d, x, _other(d, x)))


def quotient(d):
    x = d.take()
    if d.one_in(3):
        constant = d.random.uniform(0.3, 3, d.narrower(d.shape(x)[1:]))
        pair = (constant, d.positive(x)) if d.one_in(2) else (x, constant)
    else:
        divisor = d.positive(d.partner(x))
        pair = x, d.op("Neg", divisor) if d.one_in(4) else divisor
    result = d.op("Div", *pair)
    return d.op("Floor", result) if d.one_in(2) else result


def power(d):
    x = d.within(d.take(), 4)
    form = d.choice("whole", "exponent", "base", "both")
    if form == "whole":
        return d.op("Pow", x, d.choice(2.0, 3.0))
    if form == "base":
        return d.op("Pow", 1.5, x)
    if form == "exponent":
        return d.op("Pow", d.positive(x), d.random.uniform(-1, 2, d.narrower(d.shape(x)[1:])))
    return d.op("Pow", d.positive(x), d.within(d.partner(x), 1.5))


def squared_difference(d):
    x = d.take()
    other = d.partner(x)
    with d.own("squared_difference", x, other, swapped=False):
        difference = d.op("Sub", x, other)
        return d.op("Mul", difference, difference)


def _compared(d, x):
    return d.op(d.choice(*_COMPARISONS), *_either_order(d, x, _other(d, x)))


def comparison(d):
    x = d.take()
    return d.op("Cast", x, to=TensorProto.BOOL) if d.one_in(8) else _compared(d, x)


def logic(d):
    flags, kind = _compared(d, d.take()), d.choice("Not", "And", "Or", "Xor")
    return d.op(kind, flags, *([] if kind == "Not" else [d.flags(d.shape(flags))]))


def select(d):
    x = d.take()
    flags = _compared(d, x) if d.one_in(2) else d.flags(d.shape(x))
    return d.op("Where", flags, *_either_order(d, x, _other(d, x)))


LAYERS = [
    *[arithmetic] * 5,
    *[function, function_of_row] * 3,
    *[function_with_setting, quotient] * 2,
    *(reciprocal, gated, round_to_step, power, squared_difference, comparison, logic, select),
    fixed_point,
]
