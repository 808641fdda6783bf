"""Gives every importer the inputs of every other, and its own with one of them changed.

A damaged file mostly ends at the reader's first check. This starts at the importer, so it tries
a hundred times as many of an importer's assumptions in the same time.
"""

import copy
import traceback
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from random import Random
from unittest import mock

import numpy as np
import onnx

from hwgen.frontends.onnx import IMPORTERS
from hwgen.frontends.onnx import model as onnx_reader
from hwgen.frontends.onnx.call import NoBatchAxis
from hwgen.frontends.tflite import call as tflite_call
from hwgen.frontends.tflite import model as tflite_reader
from hwgen.graph import GraphEditor
from hwgen.support.errors import InputError
from tests.system.bad_input import mutators, seeds, special_seeds
from tests.system.bad_input.damage import other_array, other_list

_TYPES = "float16", "float32", "float64", "int8", "uint8", "int32", "int64", "uint64", "bool"
_ONNX_KINDS, _TFLITE_KINDS = (
    sorted(IMPORTERS),
    sorted({*tflite_call.IMPORTERS, *tflite_call.FOLDERS}),
)


def _copied(reader):
    """A translation that can go on without changing `reader`."""
    twin, editor = copy.copy(reader), GraphEditor(name="model")
    vars(twin).update({key: copy.copy(value) for key, value in vars(reader).items()})
    vars(editor).update({key: copy.copy(value) for key, value in vars(reader._editor).items()})
    editor._readers = defaultdict(dict, {k: dict(v) for k, v in editor._readers.items()})
    twin._editor = editor
    return twin


def _recorded(module, method, read, makers):
    """By operator, each translation as it stood before one of its nodes, and that node."""
    calls, translate = defaultdict(list), getattr(module._Translation, method)

    def record(reader, node, *rest):
        calls[getattr(node, "op_type", None) or node.kind].append((_copied(reader), node))
        translate(reader, node, *rest)

    with mock.patch.object(module._Translation, method, record):
        for content in dict.fromkeys(each for make in makers for each in make().values()):
            with suppress(InputError):
                read(content, "model")
    return list(calls.values())


def _other_tensor(random, tensor):
    draw = random.random()
    if tensor.data is not None and draw < 0.8:
        data = other_array(random, tensor.data)
        if (data.shape, data.dtype) == (tensor.shape, tensor.data.dtype):
            return replace(tensor, data=data)
        return type(tensor)(tensor.name, data.shape, data.dtype.name, data)
    if draw < 0.6:
        shape = other_list(random, tensor.shape, lambda size: random.choice((1, 2, size + 1)))
        return replace(tensor, shape=tuple(shape))
    if tensor.data is None and draw < 0.8:
        return replace(tensor, data=np.ones(tensor.shape, tensor.dtype), quantization=None)
    return type(tensor)(tensor.name, tuple(max(n, 1) for n in tensor.shape), random.choice(_TYPES))


def _try_onnx(random, reader, node):
    node, draw = copy.deepcopy(node), random.random()
    if draw < 0.5:
        node.domain, _, node.op_type = random.choice(_ONNX_KINDS).rpartition(".")
    elif draw < 0.8 and (known := [name for name in node.input if name in reader._values]):
        tensor = _other_tensor(random, reader._current(name := random.choice(known)))
        reader._values["other"] = reader._editor.tensors["other"] = replace(tensor, name="other")
        reader._editor.inputs += ["other"] * (tensor.data is None)
        node.input[list(node.input).index(name)] = "other"
    elif draw < 0.87:
        names = [*reader._values, ""]
        node.input[:] = other_list(random, node.input, lambda _: random.choice(names))
    elif node.attribute and draw < 0.95:
        attribute = random.choice(node.attribute)
        attribute.CopyFrom(mutators.other_attribute(random, attribute))
    else:
        mutators.add_attribute(random, node)
    reader._translate_node(node, "node", set(node.output))


def _try_tflite(random, reader, node):
    draw, count = random.random(), len(reader._model.tensors)
    if draw < 0.55:
        options = random.choice((node.options, {}))
        node = replace(node, kind=random.choice(_TFLITE_KINDS), options=options)
    elif draw < 0.85 and (known := [index for index in node.inputs if index >= 0]):
        tensor = _other_tensor(random, reader._read(index := random.choice(known)))
        reader._values[index] = reader._editor.tensors[tensor.name] = tensor
    else:
        inputs = other_list(random, node.inputs, lambda _: random.randrange(-1, count))
        node = replace(node, inputs=tuple(inputs))
    reader._translate(node, "node")


@np.errstate(all="ignore")
def faults(trials, seed=0):
    """By place in the code, the first exception that is no refusal."""
    of_onnx = _recorded(
        onnx_reader,
        "_translate_node",
        lambda content, name: onnx_reader.import_onnx(onnx.load_from_string(content), name),
        [seeds.onnx_float, seeds.onnx_quantized, seeds.qonnx, special_seeds.onnx_formats,
         special_seeds.onnx_state_and_detectors],
    )  # fmt: skip
    makers = seeds.tflite, special_seeds.tflite_state_and_detectors
    of_tflite = _recorded(tflite_reader, "_translate", tflite_reader.import_tflite, makers)
    random, found = Random(seed), {}
    for _ in range(trials):
        attempt, calls = random.choices([(_try_onnx, of_onnx), (_try_tflite, of_tflite)], (2, 1))[0]
        reader, node = random.choice(random.choice(calls))
        try:
            attempt(random, _copied(reader), node)
        except (ValueError, InputError, NoBatchAxis):
            pass
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [f"{f.filename.rpartition('/')[2]}:{f.lineno}" for f in frames[1:]]
            found.setdefault(" < ".join(own[:-4:-1]), repr(error))
    return found
