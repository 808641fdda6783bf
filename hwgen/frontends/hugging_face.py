"""Hugging Face encoders, as modules, saved folders or names on the hub."""

import inspect
import json
import logging
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.utils import cached_file

from hwgen.frontends.refusal import first_line
from hwgen.graph import Graph, GraphEditor
from hwgen.ops.embedding import table_rows
from hwgen.support.errors import InputError

_TEXT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_HEADS = (
    "ForSequenceClassification",
    "ForTokenClassification",
    "ForImageClassification",
    "ForQuestionAnswering",
)
# Base checkpoints name the head that they were pre-trained with, and are used without it.
_PRETRAINING_HEADS = (
    *("ForPreTraining", "ForMaskedLM", "ForMaskedImageModeling"),
    *("LMHeadModel", "ForCausalLM", "ForConditionalGeneration"),
)
_OWN_POOLING = (
    "Load the encoder with transformers, wrap it in a module that pools, and pass that to the "
    "Python API."
)
_log = logging.getLogger(__name__)


class SentenceEmbedding(torch.nn.Module):
    """An encoder with the pooling that sentence-transformers stores beside it."""

    def __init__(self, encoder: Any, *, mean: bool, normalize: bool) -> None:
        super().__init__()
        self.encoder, self._mean, self._normalize = encoder, mean, normalize

    def forward(self, **inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        tokens = self.encoder(**inputs).last_hidden_state
        pooled = tokens[:, 0]
        if self._mean:
            mask = inputs["attention_mask"].unsqueeze(-1).to(tokens.dtype)
            pooled = (tokens * mask).sum(1) / mask.sum(1).clamp(min=1e-9)
        if self._normalize:
            pooled = torch.nn.functional.normalize(pooled)
        return {"sentence_embedding": pooled}


def load_pretrained(name: str) -> torch.nn.Module:
    """Reads only safetensors, and runs no code that comes with the model."""
    verbosity = transformers.logging.get_verbosity()
    shows_progress = transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        stored_as = (config.architectures or [""])[0]
        head = next((head for head in _HEADS if stored_as.endswith(head)), "")
        model, report = getattr(transformers, f"AutoModel{head}").from_pretrained(
            name,
            use_safetensors=True,
            trust_remote_code=False,
            dtype=torch.float32,
            output_loading_info=True,
        )
        module = _with_pooling(_without_untrained(model, report["missing_keys"], name), name)
        if module is model and stored_as not in ("", type(model).__name__):
            _check_dropped(report["unexpected_keys"], stored_as, name)
        return module
    except InputError:
        raise
    except Exception as error:  # each library that reads a damaged file has a type of its own
        raise InputError(
            f"transformers cannot load {name}: {first_line(error)}. hwgen needs config.json and "
            "safetensors weights, as save_pretrained writes them."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if shows_progress:
            transformers.logging.enable_progress_bar()


def _check_dropped(unused: Collection[str], stored_as: str, name: str) -> None:
    """For a model that was saved from another class, and so left the weights `unused`."""
    whole = "load it with that class and pass the module to the Python API"
    if stored_as.endswith(_PRETRAINING_HEADS):
        _log.warning(
            "%s is a %s, and is read without its pre-training head. To keep the head, %s.",
            *(name, stored_as, whole),
        )
    elif lost := sorted(key for key in unused if not key.endswith("_ids") and "pooler." not in key):
        raise InputError(
            f"{name} is a {stored_as}, whose head ({lost[0]}) hwgen does not read from files. To "
            f"keep the head, {whole}. For the encoder alone, load it with transformers.AutoModel "
            "and save that."
        )


def _without_untrained(model: Any, missing: list[str], name: str) -> Any:
    """transformers fills missing weights with random ones. Many checkpoints lack the pooler."""
    if lacking := sorted(key for key in missing if not key.startswith("pooler.")):
        raise InputError(f"{name} has no weights for {lacking[0]}. Save the whole model again.")
    if missing:
        model.pooler = None
    return model


def _with_pooling(model: Any, name: str) -> torch.nn.Module:
    def stored(file: str) -> Any:
        path = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
        return path and json.loads(Path(path).read_bytes())

    if not (modules := stored("modules.json")):
        return model
    folders = {module["type"].rpartition(".")[2]: module["path"] for module in modules}
    if list(folders)[1:] not in (["Pooling"], ["Pooling", "Normalize"]):
        raise InputError(f"{name} has the modules {', '.join(folders)}. {_OWN_POOLING}")
    pooling = stored(f"{folders['Pooling']}/config.json") or {}
    modes = [key.removeprefix("pooling_mode_") for key, on in pooling.items() if on is True]
    modes = [pooling["pooling_mode"]] if "pooling_mode" in pooling else modes
    modes = [mode.partition("_")[0] for mode in modes if mode != "include_prompt"]
    if modes not in (["mean"], ["cls"]) or pooling.get("pooling_mode_mean_sqrt_len_tokens"):
        raise InputError(f"{name} pools by neither the mean nor the first token. {_OWN_POOLING}")
    return SentenceEmbedding(model, mean=modes == ["mean"], normalize="Normalize" in folders)


def example_inputs(module: Any, given: Any, length: int | None) -> dict[str, Any]:
    """One frame of each input that the model takes at run time."""
    model = module.encoder if isinstance(module, SentenceEmbedding) else module
    name, config = type(model).__name__, model.config
    accepted = inspect.signature(model.forward).parameters
    if config.is_encoder_decoder or getattr(config, "is_decoder", False):
        raise decoder_refusal(name)
    if model.dtype == torch.bfloat16:
        raise InputError(f"{name} computes in bfloat16. Pass model.float().")
    if isinstance(given, Mapping):
        inputs = {key: torch.as_tensor(rows[:1]) for key, rows in given.items() if key in accepted}
        if "input_ids" not in inputs:
            return {key: given[key][:1] for key in inputs}
        return _with_positions(model, inputs)
    first = given[0] if isinstance(given, tuple) else given
    if model.main_input_name != "input_ids":
        if first is None and not hasattr(config, "image_size"):
            raise InputError(f"{name} does not say what shape its input has. Pass example_input.")
        if first is None:
            size = torch.tensor(config.image_size).expand(2).tolist()
            first = torch.zeros(1, config.num_channels, *size, dtype=model.dtype)
        return {model.main_input_name: first[:1]}
    if length is None and first is None:
        raise InputError(
            f"{name} takes any number of tokens, and hardware needs a fixed one. Give it with "
            "--sequence-length, and pad every sentence to that length."
        )
    shape = (1, length or torch.as_tensor(first).shape[-1])
    keys = (key for key in _TEXT_INPUTS if key in accepted)
    return _with_positions(model, {k: torch.full(shape, int(k != "token_type_ids")) for k in keys})


def _with_positions(model: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """RoBERTa and its kin count the tokens that are no padding. The host has to do that."""
    name, words = type(model).__name__, inputs["input_ids"]
    padding = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
    first, length = 0 if padding is None else padding + 1, words.shape[-1]
    if length > (most := getattr(model.config, "max_position_embeddings", math.inf) - first):
        raise InputError(f"{name} has {most} positions. Give a --sequence-length up to that.")
    accepted = inspect.signature(model.forward).parameters
    if padding is None or "position_ids" not in accepted:
        return inputs
    if "token_type_ids" in accepted:  # its default would be looked up by position
        inputs.setdefault("token_type_ids", torch.zeros_like(words))
    if "position_ids" not in inputs:
        _log.warning(
            "%s counts positions from its IDs, which hardware does not. So the data also needs "
            "position_ids = real.cumsum(1) * real + %d, where real = input_ids != %d.",
            *(name, padding, padding),
        )
        inputs["position_ids"] = torch.arange(first, first + length).unsqueeze(0)
    return inputs


def without_lone_type(graph: Graph) -> Graph:
    """A model with one token type needs no port for it, and its tokenizer gives no data."""
    if "token_type_ids" not in graph.inputs or table_rows(graph, "token_type_ids") != 1:
        return graph
    editor, types = GraphEditor(graph), graph.tensors["token_type_ids"]
    editor.inputs.remove(types.name)
    editor.update_tensor(types.name, data=np.zeros(types.shape, types.dtype))
    return editor.finish()


def decoder_refusal(name: str) -> InputError:
    return InputError(
        f"{name} is a decoder: its cache of keys and values grows with every token, and hardware "
        "has fixed shapes. Use an encoder, such as BERT, DistilBERT or ViT."
    )


def output_names(module: Any, inputs: Mapping[str, Any]) -> list[str]:
    """The names of the model's results, in their order. A tuple has none."""
    try:
        with torch.no_grad():
            results = module(**inputs)
    except Exception as error:  # a model's own code can raise anything
        raise InputError(
            f"{type(module).__name__} does not run on {', '.join(inputs) or 'no input'}: "
            f"{first_line(error)}. Pass example_input, a mapping with a batch of each argument "
            "that it needs."
        ) from error
    if not isinstance(results, Mapping):
        return []
    if any(isinstance(value, transformers.Cache) for value in results.values()):
        raise decoder_refusal(type(module).__name__)
    names = []
    for key, value in results.items():
        names += [f"{key}_{n}" for n in range(len(value))] if isinstance(value, tuple) else [key]
    return names
