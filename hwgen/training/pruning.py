"""Passes on a plain `torch.nn.Module`: pruning it with hooks, and baking those in."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import prune

from hwgen.graph.pruning_record import PruningRecord
from hwgen.quant.pruning import selection
from hwgen.quant.pruning.activations import nothing_inside
from hwgen.quant.pruning.records import no_zero
from hwgen.quant.pruning.request import NOTHING_ASKED, Request, asks_for_pruning, pruning_requests
from hwgen.quant.pruning.sparsity import Sparsity, count_zeros
from hwgen.steps.options.idle import QUANTIZING, refuse
from hwgen.steps.options.reading import resolve
from hwgen.support.errors import InputError
from hwgen.support.options import QuantizeOptions
from hwgen.training.layers import QuantizedLayer
from hwgen.training.module_passes import finite, watch_inputs, weighted_layers
from hwgen.training.pruning_hooks import (
    InputMask,
    InputThreshold,
    copy_of,
    gate_input,
    mask_parameter,
    masked_parameters,
    release_masked,
)

_RECORDS = "pruning_records"
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)


def prune_module(module: nn.Module, samples: Any = None, **options: Unpack[QuantizeOptions]) -> Any:
    """A copy of `module` with hooks that keep it pruned while it trains.

    It takes the `prune_` options of `hwgen.prune`. Pruning activations or channels needs
    `samples`: a batch of typical inputs, or a tuple of them.
    """
    settings = resolve(options, QuantizeOptions)
    refuse(settings, QUANTIZING, "prune_module does not quantize")
    if not asks_for_pruning(settings):
        raise InputError(NOTHING_ASKED)
    weighted_layers(module)
    pruned = copy_of(module)
    for request in pruning_requests(settings):
        if request.granularity == "element" and request.part == "weights":
            _prune_weights(pruned, request)
        elif samples is None:
            raise InputError(
                "Pruning activations or channels runs the module. Pass a batch of typical inputs "
                "as samples."
            )
        elif request.granularity == "channel":
            _prune_channels(pruned, request, samples)
        else:
            _prune_activations(pruned, request, samples)
    return pruned


def detach_pruning(module: nn.Module) -> Any:
    """A copy without pruning hooks that computes the same.

    Masks become zeros in the parameters. A layer whose input is pruned becomes a `Sequential` of
    the threshold or mask and the layer.
    """
    weighted_layers(module)
    holder = nn.ModuleDict({"root": copy_of(module)})
    for part in list(holder.modules()):
        for name in masked_parameters(part):
            prune.remove(part, name)
        _drop_hooks(part._forward_hooks, release_masked)
    wrapped: dict[nn.Module, nn.Module] = {}
    for name, part in list(holder.named_modules(remove_duplicate=False)):
        if hasattr(part, "pruned_input"):
            wrapped[part] = nn.Sequential(part.get_submodule("pruned_input"), part)
            wrapped[part].training = part.training
            del part.pruned_input
            _drop_hooks(part._forward_pre_hooks, gate_input)
        if part in wrapped:
            holder.set_submodule(name, wrapped[part])
    return holder["root"]


def module_sparsity(module: nn.Module, samples: Any = None) -> Sparsity:
    """Each layer's zero weights, its zero inputs on `samples`, and the records of its pruning."""
    layers = weighted_layers(module)
    inputs = {} if samples is None else _inputs(module, samples, gated=True)
    recorded = [
        replace(record, layer=name)
        for name, layer in layers.items()
        for record in getattr(layer, _RECORDS, {}).values()
    ]
    weights = {name: _weights(layer) for name, layer in layers.items()}
    return Sparsity(layers=count_zeros(weights, inputs), pruning=tuple(recorded))


def attached_hooks(module: nn.Module) -> dict[str, tuple[str, ...]]:
    """By name of each part that has any, its hooks, be they from pruning or not."""
    weighted_layers(module)
    found = {}
    for name, part in module.named_modules():
        stages: dict[str, Mapping[int, Any]] = {
            "before forward": part._forward_pre_hooks,
            "after forward": part._forward_hooks,
            "before backward": part._backward_pre_hooks,
            "after backward": part._backward_hooks,
        }
        found[name] = tuple(
            f"{stage}: {_describe(part, hook)}"
            for stage, hooks in stages.items()
            for hook in hooks.values()
        )
    return {name: hooks for name, hooks in found.items() if hooks}


def _prune_weights(module: nn.Module, request: Request) -> None:
    layers = weighted_layers(module)
    amounts = request.amounts({name: [name] for name in layers})
    for name in amounts:
        if isinstance(layer := layers[name], QuantizedLayer) and layer.weight_quantizer.bits == 1:
            raise no_zero(name)
    weights = {name: _weights(layers[name]) for name in amounts}
    gone = {name: ~_kept(layers[name]) for name in amounts}
    for record, mask in selection.masks(request, amounts, weights, gone).items():
        mask_parameter(_recorded(layers, record), "weight", ~mask)


def _prune_channels(module: nn.Module, request: Request, samples: Any) -> None:
    """A channel's weights, its bias and its batch norm are masked, so its result is zero."""
    layers: Mapping[str, Any] = weighted_layers(module)
    results, norms = _results(module, samples)
    amounts = request.amounts({name: [name] for name in results}, spared=list(results)[-1:])
    if not amounts:
        raise InputError(
            f"{type(module).__name__} has no layer before its last one, whose channels are its "
            "outputs. Prune elements."
        )
    sizes, gone = {}, {}
    for name in amounts:
        values = _weights(layers[name]) if request.part == "weights" else results[name]
        sizes[name] = np.abs(values).reshape(len(values), -1).mean(1)
        gone[name] = np.asarray(~_kept(layers[name]).reshape(len(values), -1).any(1))
    for record, mask in selection.masks(request, amounts, sizes, gone).items():
        for part in (_recorded(layers, record), *norms[record.layer]):
            for key in ("weight", "bias"):
                if (values := getattr(part, key)) is not None:
                    mask_parameter(part, key, ~mask.reshape(-1, *[1] * (values.ndim - 1)))


def _prune_activations(module: nn.Module, request: Request, samples: Any) -> None:
    layers, seen = weighted_layers(module), _inputs(module, samples, gated=False)
    amounts = request.amounts({name: [name] for name in seen}, spared=list(seen)[:1])
    if not amounts:
        raise nothing_inside(type(module).__name__)
    if request.method == "random":
        if mixed := [name for name in amounts if seen[name].ndim == 1]:
            raise InputError(f"Layer {mixed[0]!r} reads inputs of several shapes. Prune by l1.")
        frames = {name: seen[name][0] for name in amounts}
        for record, mask in selection.masks(request, amounts, frames, {}).items():
            InputMask(~mask).attach(_recorded(layers, record))
        return

    def measure_with(limits: Mapping[str, float]) -> dict[str, np.ndarray]:
        for name, limit in limits.items():
            InputThreshold(limit).attach(layers[name])
        return _inputs(module, samples, gated=False)

    for record in selection.settle_thresholds(request, amounts, seen, measure_with):
        InputThreshold(record.threshold or 0.0).attach(_recorded(layers, record))


def _inputs(module: nn.Module, samples: Any, *, gated: bool) -> dict[str, np.ndarray]:
    """What each layer reads, in running order: after its input is pruned, or before."""
    names = {layer: name for name, layer in weighted_layers(module).items()}
    seen = defaultdict(list)

    def keep(layer: nn.Module, values: Tensor) -> None:
        seen[names[layer]].append(_array(finite(values)))

    watch_inputs(module, samples, names, keep, first=not gated)
    return {
        name: np.concatenate(calls, 0 if len({x.shape for x in calls}) == 1 else None)
        for name, calls in seen.items()
    }


def _results(module: nn.Module, samples: Any) -> tuple[dict[str, np.ndarray], dict[str, set[Any]]]:
    """In running order, each layer's result by channel after its batch norm, and those norms."""
    names = {layer: name for name, layer in weighted_layers(module).items()}
    latest: dict[str, Tensor] = {}
    results: dict[str, np.ndarray] = {}
    norms: dict[str, set[Any]] = defaultdict(set)

    def keep(part: nn.Module, given: tuple[Tensor, ...], result: Tensor) -> None:
        name = names.get(part)
        if name is None:
            name = next((name for name, made in latest.items() if made is given[0]), None)
            if name is None or given[0].shape[1] != len(results[name]):
                return
            norms[name].add(part)
        latest[name] = result
        results[name] = np.moveaxis(_array(result), -1 if isinstance(part, nn.Linear) else 1, 0)

    parts = [part for part in module.modules() if part in names or isinstance(part, _BATCH_NORMS)]
    hooks = [part.register_forward_hook(keep) for part in parts]
    try:
        watch_inputs(module, samples, (), lambda layer, values: None)
    finally:
        for hook in hooks:
            hook.remove()
    return results, norms


def _array(values: Tensor) -> np.ndarray:
    return values.detach().to("cpu", torch.float32, copy=True).numpy()


def _kept(layer: Any) -> np.ndarray:
    return _array(getattr(layer, "weight_mask", torch.ones(layer.weight.shape))) != 0


def _weights(layer: Any) -> np.ndarray:
    """A masked layer's `weight` is as old as its last call."""
    return _array(getattr(layer, "weight_orig", layer.weight)) * _kept(layer)


def _recorded(layers: Mapping[str, nn.Module], record: PruningRecord) -> nn.Module:
    """The record's layer, which from now on carries it."""
    vars(layers[record.layer]).setdefault(_RECORDS, {})[record.key[1]] = record
    return layers[record.layer]


def _drop_hooks(hooks: dict[int, Any], function: Callable[..., Any]) -> None:
    for key in [key for key, hook in hooks.items() if hook is function]:
        del hooks[key]


def _describe(part: nn.Module, hook: Any) -> str:
    if isinstance(hook, prune.BasePruningMethod):
        return f"mask on {hook._tensor_name}"
    if hook is gate_input:
        return str(part.pruned_input)
    return getattr(hook, "__name__", type(hook).__name__)
