"""Fine-tuning from a model to a quantized model, in one call."""

import logging
import math
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
import torch
from torch.nn import functional

from hwgen.api import commands as api
from hwgen.api.analysis import verify
from hwgen.api.pipelines import whole_graph
from hwgen.data import Dataset
from hwgen.graph import Graph, Node
from hwgen.graph.loops import Carried
from hwgen.graph.pixels import without_pixels
from hwgen.graph.quantization_record import changed, record_of, with_figures, with_record
from hwgen.graph.state import carries_state, user_inputs, user_outputs
from hwgen.ops import traits
from hwgen.ops.evaluate import evaluate
from hwgen.ops.plain import plain_tensors
from hwgen.quant import is_quantized
from hwgen.quant.fidelity import Reference, golden_probe
from hwgen.quant.pixels import calibration_data, real_inputs
from hwgen.steps.options.idle import refuse
from hwgen.steps.options.reading import data_source, resolve
from hwgen.steps.preparing import Model, check_model_destination, dataset_for, pruned_graph
from hwgen.steps.quantizing import quantize_graph
from hwgen.support.errors import InputError
from hwgen.support.options import Data, FilePath, Options, QuantizeOptions
from hwgen.support.progress import Progress, no_progress
from hwgen.training.model import TrainableModel

Loss = Callable[[dict[str, torch.Tensor], Dataset, Carried], torch.Tensor]
"""Of the model's tensors for a batch. The last argument keeps the state of a float model."""

_SAMPLES_FOR_SCALES = 256
_log = logging.getLogger(__name__)


def finetune(
    model: Model,
    data: Data,
    output: FilePath | None = None,
    *,
    epochs: int = 10,
    learning_rate: float = 0.003,
    batch_size: int = 64,
    seed: int = 0,
    progress: Progress = no_progress,
    **options: Unpack[QuantizeOptions],
) -> Graph:
    """The model quantized as by `hwgen.quantize`, then trained on `data` as hardware computes it.

    With labels it learns those, and without any to give the unpruned float model's outputs.
    """
    _check_schedule(epochs, learning_rate, batch_size)
    settings = resolve(options, QuantizeOptions)
    settings["data"] = data = data_source(data, settings)
    check_model_destination(output, settings)
    refuse(settings, ("default_range", "tighten"), "fine-tuning calibrates on its data")
    source = whole_graph(model, settings, progress)
    dataset = dataset_for(data, source)
    loss = _imitation(source) if dataset.labels is None else _classification(source, dataset.labels)
    random = np.random.default_rng(seed)
    samples = _shuffled(dataset, source, random).head(_SAMPLES_FOR_SCALES)
    pruned = pruned_graph(source, {"calibrate": samples, **settings}, progress)
    trainable = _start(pruned, samples, settings)

    steps = math.ceil(len(dataset) / batch_size)
    optimizer = torch.optim.Adam(trainable.parameters(), learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * steps)
    for epoch in range(epochs):
        total, own, floats = 0.0, Carried(), Carried()
        for index, batch in enumerate(_shuffled(dataset, source, random).batches(batch_size)):
            optimizer.zero_grad()
            value = loss(trainable.tensors(*_tensors(batch, source), carried=own), batch, floats)
            value.backward()
            optimizer.step()
            schedule.step()
            total += value.item() * len(batch)
            progress("Fine-tuning", epoch * steps + index + 1, epochs * steps)
        _log.info("Epoch %d of %d: loss %.4g", epoch + 1, epochs, total / len(dataset))
    tuned = _recorded(trainable.graph(), source, samples)
    if "target" in tuned.metadata:
        verify(tuned).require("Lower the learning rate, or give these layers more bits.")
    return api.quantize(tuned, output, force=settings.get("force"))


def _check_schedule(epochs: int, learning_rate: float, batch_size: int) -> None:
    for name, count in (("epochs", epochs), ("batch_size", batch_size)):
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"{name} must be a whole number from 1, not {count!r}.")
    if not 0 < learning_rate < math.inf:
        raise InputError(f"learning_rate must be a positive number, not {learning_rate!r}.")


def _recorded(tuned: Graph, source: Graph, samples: Dataset) -> Graph:
    """Training leaves float behind on purpose, so the distance is stated and never refused."""
    tuned = changed(tuned, "fine-tuning")
    if (record := record_of(tuned)) is None or is_quantized(source):
        return tuned
    reference = Reference(without_pixels(source)[0], calibration_data(samples, source)[0])
    plain = without_pixels(tuned)[0]
    figures = reference.figures(plain, golden_probe(plain))
    return with_record(tuned, with_figures(record, figures, len(reference)))


def _start(source: Graph, samples: Dataset, settings: Options) -> TrainableModel:
    settings = {**settings, "accept_loss": True}  # training starts from a ruin, if need be
    if is_quantized(source):
        return TrainableModel(quantize_graph(source, settings, no_progress)[0])
    # Training does the work of the other repairs, and does it better from the unrounded weights.
    defaults: Any = {"data": samples, "repairs": ("channels",)}
    settings = defaults | {k: v for k, v in settings.items() if k not in ("data", "default_range")}
    quantized = quantize_graph(source, settings, no_progress)[0]
    repaired = {*(settings.get("repairs") or ())} - {"channels"}
    trainable = TrainableModel(quantized, unrounded=None if repaired else source)
    trainable.fit_scales(*_tensors(samples, source))
    return trainable


def _shuffled(dataset: Dataset, graph: Graph, random: np.random.Generator) -> Dataset:
    if carries_state(graph):  # the samples are one stream
        return dataset
    order = random.permutation(len(dataset))
    inputs = {name: array[order] for name, array in dataset.inputs.items()}
    return Dataset(inputs, None if dataset.labels is None else dataset.labels[order])


def _tensors(batch: Dataset, graph: Graph) -> list[torch.Tensor]:
    return [torch.tensor(batch.inputs[name]) for name in user_inputs(graph)]


def _classification(graph: Graph, labels: np.ndarray) -> Loss:
    """Cross-entropy of the first output, taken before a last softmax or sigmoid rounds it off."""
    name, gain = _scores(graph), 1.0
    classes = math.prod(graph.tensors[name].shape)
    if labels.min() < 0 or labels.max() >= max(classes, 2):
        raise InputError(
            f"The labels go from {labels.min()} to {labels.max()}, and the output {name!r} has "
            f"{classes} scores. Number the classes from 0, or leave the labels out."
        )
    last = graph.producers.get(name)
    while last and (traits(last).rearranges or _only_rounds(last)):
        last = graph.producers.get(last.inputs[0])
    if last and traits(last).fixed_range == (0.0, 1.0):
        name, gain = last.inputs[0], last.attributes.get("beta", 1.0)

    def loss(values: dict[str, torch.Tensor], batch: Dataset, _: Carried) -> torch.Tensor:
        scores = gain * values[name].flatten(1)
        if classes == 1:  # the log-odds of class 1
            scores = functional.pad(scores, (1, 0))
        return functional.cross_entropy(scores, torch.tensor(batch.labels).long())

    return loss


def _scores(graph: Graph) -> str:
    """The first output or, if that is the index of the best class, the scores that it ranks."""
    name = graph.outputs[0]
    if name not in plain_tensors(graph):
        return name
    last = graph.producers.get(name)
    while last and traits(last).rearranges:
        last = graph.producers.get(last.inputs[0])
    if not (last and last.operator == "argmax" and math.prod(graph.tensors[name].shape) == 1):
        raise _no_gradient(name)
    return last.inputs[0]


def _no_gradient(output: str) -> InputError:
    return InputError(
        f"The output {output!r} holds booleans or indices, which give no gradient. Train the "
        "model up to the layer before them, with --outputs."
    )


def _only_rounds(node: Node) -> bool:
    return traits(node).clamps and node.attributes["low"] is node.attributes["high"] is None


def _imitation(source: Graph) -> Loss:
    if is_quantized(source):
        raise InputError(
            "The model is already quantized and the data has no labels, so there is nothing to "
            "learn. Add labels as y, or give the float model."
        )
    plain = plain_tensors(source)
    if not (outputs := [name for name in user_outputs(source) if name not in plain]):
        raise _no_gradient(source.outputs[0])

    def loss(values: dict[str, torch.Tensor], batch: Dataset, carried: Carried) -> torch.Tensor:
        wanted = evaluate(source, real_inputs(source, batch.inputs), outputs, carried=carried)
        errors = [
            functional.mse_loss(values[name], torch.tensor(real, dtype=torch.float32))
            for name, real in wanted.items()
        ]
        return torch.stack(errors).sum()

    return loss
