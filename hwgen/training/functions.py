"""The PyTorch meanings of arithmetic, and of the functions of one value."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from hwgen.ops.functions import FUNCTIONS, Function
from hwgen.ops.operator import OPERATORS, Attributes
from hwgen.support.errors import InputError
from hwgen.training.meanings import (
    TORCH_MEANINGS,
    Meaning,
    Tensors,
    aligned,
    by_slope,
    known_meaning,
)
from hwgen.training.rounding import with_value


def _of_first(function: Callable[..., Tensor]) -> Meaning:
    return lambda inputs, attributes: function(inputs[0], **attributes)


def _from_row(row: Function, inputs: Tensors, attributes: Attributes) -> Tensor:
    return getattr(functional, row.torch)(inputs[0], *{**row.settings, **attributes}.values())


def _gelu(x: Tensor, approximate: bool = False) -> Tensor:
    return functional.gelu(x, approximate="tanh" if approximate else "none")


def _cast(x: Tensor, to: str) -> Tensor:
    limits = torch.iinfo(getattr(torch, to))
    return with_value(x, x.trunc()).clamp(float(limits.min), float(limits.max))


TORCH_MEANINGS.add("gelu", _of_first(_gelu))
TORCH_MEANINGS.add("cast", _of_first(_cast))
for _name, _row in FUNCTIONS.items():
    if _name not in TORCH_MEANINGS:
        TORCH_MEANINGS.add(
            _name, partial(_from_row, _row) if _row.torch else partial(by_slope, _name)
        )


@TORCH_MEANINGS.register("prelu")
def _prelu(inputs: Tensors, attributes: Attributes) -> Tensor:
    return torch.where(inputs[0] < 0, TORCH_MEANINGS["mul"](inputs, {}), inputs[0])


@TORCH_MEANINGS.register("function")
def _composite(inputs: Tensors, attributes: Attributes) -> Tensor:
    results = [inputs[0]]
    for operator, settings, operands in attributes["steps"]:
        meaning = known_meaning(operator, len(operands))
        if meaning is None:
            raise InputError(
                f"A function with {operator} in it cannot be trained: that operator has no meaning "
                "in PyTorch. Register one in hwgen.training.TORCH_MEANINGS."
            )
        arrays = [
            results[x] if isinstance(x, int) else inputs[0].new_tensor([x.item()]) for x in operands
        ]
        results.append(meaning(arrays, settings))
    return results[-1]


def _pair(function: Callable[[Tensor, Tensor], Tensor]) -> Meaning:
    return lambda inputs, given: function(*aligned(inputs)[:: -1 if given.get("swapped") else 1])


def _divide(top: Tensor, bottom: Tensor) -> Tensor:
    """A quotient that saturates passes no gradient."""
    pole = torch.where(top == 0, 0, top.detach() * math.inf)
    return torch.where(bottom == 0, pole, top / torch.where(bottom == 0, 1, bottom))


def _floor_divide(top: Tensor, bottom: Tensor) -> Tensor:
    quotient = _divide(top, bottom)
    return quotient - quotient.detach().nan_to_num().remainder(1)


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    is_zero = (base == 0) | ((base < 0) & (exponent % 1 != 0))
    sign = torch.where((base < 0) & (exponent % 2 == 1), -1, 1)
    size = torch.where(is_zero, 1, base).abs() ** exponent
    return torch.where(is_zero, 0 ** exponent.detach(), sign * size)


@TORCH_MEANINGS.register("clip")
def _clip(inputs: Tensors, attributes: Attributes) -> Tensor:
    limits = attributes["low"], attributes["high"]
    return inputs[0] if limits == (None, None) else inputs[0].clamp(*limits)


TORCH_MEANINGS.add("add", _pair(torch.add))
TORCH_MEANINGS.add("sub", _pair(torch.sub))
TORCH_MEANINGS.add("mul", _pair(torch.mul))
TORCH_MEANINGS.add("div", _pair(_divide))
TORCH_MEANINGS.add("floor_div", _pair(_floor_divide))
TORCH_MEANINGS.add("pow", _pair(_power))
TORCH_MEANINGS.add("min", _pair(torch.minimum))
TORCH_MEANINGS.add("max", _pair(torch.maximum))
TORCH_MEANINGS.add("squared_difference", _pair(lambda a, b: (a - b).square()))


@TORCH_MEANINGS.register("fixed_point")
def _fixed_point(inputs: Tensors, attributes: Attributes) -> Tensor:
    values, step, low, high = aligned(inputs)
    arrays = [x.detach().cpu().numpy() for x in inputs]
    exact = torch.as_tensor(OPERATORS["fixed_point"].compute(arrays, attributes)).to(values)
    return with_value(values.clamp(low * step, high * step).to(values), exact)


TORCH_MEANINGS.add("round_to_step", lambda inputs, _: inputs[0])
TORCH_MEANINGS.add("requantize", lambda inputs, _: inputs[0])
