"""Ways to damage a model file. Each takes its bytes and a `random.Random`, and returns new bytes.

Those that know a format keep the file readable, so that the damage reaches the compiler.
"""

import json

import flatbuffers
import numpy as np
import onnx
import safetensors.numpy
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from onnx import helper, numpy_helper

from hwgen.graph import container
from tests.system.bad_input.archives import change_archive, change_h5
from tests.system.bad_input.damage import (
    REALS,
    WORDS,
    change_json,
    flip_bytes,
    other_array,
    other_list,
    places,
    truncate,
    whole,
)


def _other_entry(random, old):
    return random.choice(WORDS).encode() if isinstance(old, bytes) else type(old)(whole(random))


def other_attribute(random, attribute):
    old = helper.get_attribute_value(attribute)
    if random.random() < 0.12:
        new = random.choice((1, 0.5, "x", [1, 2], [0.5], numpy_helper.from_array(np.ones(2))))
    elif isinstance(old, list):
        new = other_list(random, old, lambda value: _other_entry(random, value))
        if not new:
            return onnx.AttributeProto(name=attribute.name, type=attribute.type)
    elif isinstance(old, onnx.TensorProto):
        new = numpy_helper.from_array(other_array(random, numpy_helper.to_array(old)))
    elif isinstance(old, int):
        new = whole(random, old)
    else:
        new = random.choice(REALS if isinstance(old, float) else WORDS)
    return helper.make_attribute(attribute.name, new)


def _replace_all(repeated, values):
    values = list(values)
    del repeated[:]
    repeated.extend(values)


def add_attribute(random, node):
    known = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else {}
    name = random.choice(sorted(known) or ["axis"])
    values = {
        "INTS": [whole(random) for _ in range(random.choice((1, 2, 2, 4)))],
        "FLOAT": random.choice(REALS),
        "STRING": random.choice(WORDS),
    }
    value = values.get(known[name].type.name if known else "", whole(random))
    node.attribute.insert(0, helper.make_attribute(name, value))


def change_onnx(content, random):
    model = onnx.load_from_string(content)
    graph = model.graph
    nodes = [*graph.node, *(node for function in model.functions for node in function.node)]
    node, source = random.choice(nodes), random.choice(graph.input).type.tensor_type
    attributes = [attribute for each in nodes for attribute in each.attribute]
    names = [value.name for value in (*graph.input, *graph.initializer)]
    names += ["", "nowhere", *(name for each in nodes for name in each.output)]
    kinds = {"attribute": 5 * bool(attributes), "values": 6 * bool(graph.initializer)}
    kinds |= {"header": bool(graph.initializer), "added": 2, "shape": 3, "type": 1, "edge": 3}
    kinds |= {"result": 0.7, "operator": 2, "port": 0.7, "opset": 0.7}
    match random.choices(list(kinds), list(kinds.values()))[0]:
        case "attribute":
            attribute = random.choice(attributes)
            attribute.CopyFrom(other_attribute(random, attribute))
        case "values":
            tensor = random.choice(graph.initializer)
            array = other_array(random, numpy_helper.to_array(tensor))
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
        case "header":
            tensor = random.choice(graph.initializer)
            if random.random() < 0.5:
                tensor.data_type = random.randrange(30)
            else:
                _replace_all(
                    tensor.dims, other_list(random, tensor.dims, lambda n: whole(random, n))
                )
        case "added":
            add_attribute(random, node)
        case "shape":
            sizes = [axis.dim_value for axis in source.shape.dim]
            sizes = other_list(random, sizes, lambda size: whole(random, size))
            _replace_all(
                source.shape.dim, (onnx.TensorShapeProto.Dimension(dim_value=n) for n in sizes)
            )
        case "type":
            source.elem_type = random.randrange(30)
        case "edge":
            _replace_all(node.input, other_list(random, node.input, lambda _: random.choice(names)))
        case "result":
            _replace_all(
                node.output, other_list(random, node.output, lambda _: random.choice(names))
            )
        case "operator":
            from hwgen.frontends.onnx import IMPORTERS

            node.domain, _, node.op_type = random.choice(sorted(IMPORTERS)).rpartition(".")
        case "port":
            ports = random.choice((graph.input, graph.output))
            ports.add().CopyFrom(ports[0])
            random.choice(ports).name = random.choice(names)
        case "opset":
            random.choice(model.opset_import).version = random.choice((*range(30), whole(random)))
    return model.SerializeToString()


_TFLITE_TYPES = {0: "f4", 2: "i4", 3: "u1", 4: "i8", 7: "i2", 9: "i1"}


def _or_empty(values):
    return [] if values is None else np.asarray(values).tolist()


def change_tflite(content, random):
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph = random.choice((model.subgraphs[0], *model.subgraphs))
    tensor, operator = random.choice(graph.tensors), random.choice(graph.operators)
    stored = [t for t in graph.tensors if model.buffers[t.buffer].data is not None]
    grids = [t.quantization for t in graph.tensors if t.quantization]
    tables = [each.builtinOptions for each in graph.operators if each.builtinOptions]
    tables = [table for table in tables if vars(table)]
    custom = [each for each in graph.operators if each.customOptions is not None]

    def number(old=0):
        return whole(random, old, 32)

    def position(_):
        return random.randrange(-2, len(graph.tensors) + 1)

    kinds = {"option": 5 * bool(tables), "values": 4 * bool(stored), "grid": 4 * bool(grids)}
    kinds |= {"shape": 3, "type": 2, "edge": 3, "buffer": 1, "operator": 2, "port": 0.7}
    kinds |= {"custom": 8 * bool(custom), "variable": 0.3}
    match random.choices(list(kinds), list(kinds.values()))[0]:
        case "custom":
            settings = flexbuffers.Loads(bytes(custom[0].customOptions))
            change_json(settings, random)
            custom[0].customOptions = list(flexbuffers.Dumps(settings))
        case "variable":
            tensor.isVariable = not tensor.isVariable
        case "option":
            table = random.choice(tables)
            key, old = random.choice(list(vars(table).items()))
            if isinstance(old, bool | float):
                setattr(table, key, not old if isinstance(old, bool) else random.choice(REALS))
            elif isinstance(old, bytes):
                setattr(table, key, random.choice(WORDS))
            elif isinstance(old, int):
                is_byte = any(word in key.lower() for word in ("padding", "type", "fun", "format"))
                setattr(
                    table, key, random.randrange(8) if is_byte or key == "mode" else number(old)
                )
        case "values":
            tensor = random.choice(stored)
            buffer = model.buffers[tensor.buffer]
            dtype = np.dtype(_TFLITE_TYPES.get(tensor.type, "u1"))
            values = np.frombuffer(bytes(buffer.data), dtype, len(buffer.data) // dtype.itemsize)
            buffer.data = np.frombuffer(other_array(random, values).tobytes(), np.uint8)
        case "grid":
            grid, draw = random.choice(grids), random.random()
            if draw < 0.6:
                grid.scale = other_list(
                    random, _or_empty(grid.scale), lambda _: random.choice(REALS)
                )
            elif draw < 0.9:
                grid.zeroPoint = other_list(random, _or_empty(grid.zeroPoint), number)
            else:
                grid.quantizedDimension = number()
        case "shape":
            tensor = random.choice((tensor, graph.tensors[0]))
            tensor.shape = other_list(random, _or_empty(tensor.shape), number)
        case "type":
            tensor.type = random.choice((*_TFLITE_TYPES, random.randrange(22)))
        case "edge":
            side = random.choice(("inputs", "inputs", "outputs"))
            setattr(
                operator, side, other_list(random, _or_empty(getattr(operator, side)), position)
            )
        case "buffer":
            tensor.buffer = random.randrange(len(model.buffers))
        case "operator":
            from hwgen.frontends.tflite import IMPORTERS

            code = model.operatorCodes[operator.opcodeIndex]
            code.builtinCode = getattr(schema.BuiltinOperator, random.choice(sorted(IMPORTERS)))
            code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        case "port":
            side = random.choice(("inputs", "outputs"))
            setattr(graph, side, other_list(random, _or_empty(getattr(graph, side)), position))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def rewritten_hwg(content, change):
    """A .hwg file after `change(header, arrays)`, with a checksum that is right."""
    length = int.from_bytes(content[:8], "little")
    header = json.loads(json.loads(content[8 : 8 + length])["__metadata__"]["hwgen"])
    arrays = safetensors.numpy.load(content)
    change(header, arrays)
    header["sha256"] = container._digest(header["sections"], arrays)
    return safetensors.numpy.save(arrays, {"hwgen": json.dumps(header)})


def change_hwg(content, random):
    def change(header, arrays):
        graph = header["sections"]["graph"]
        part = random.choice(("arrays", "nodes", "nodes", "tensors", "metadata", "all"))
        if part == "arrays" and arrays:
            key = random.choice(sorted(arrays))
            arrays[key] = np.array(other_array(random, arrays[key]), order="C")
        else:
            change_json(graph[part] if any(places(graph.get(part))) else graph, random)

    return rewritten_hwg(content, change)


STRUCTURED = {
    ".onnx": change_onnx,
    ".tflite": change_tflite,
    ".hwg": change_hwg,
    ".pt2": change_archive,
    ".keras": change_archive,
    ".h5": change_h5,
}


def mutate(content, suffix, random):
    """The name of the mutation, and a file that differs from `content`."""
    kinds = {"structure": STRUCTURED[suffix], "bytes": flip_bytes, "truncation": truncate}
    [kind] = random.choices(list(kinds), (78, 18, 4))
    while (changed := kinds[kind](content, random)) == content:
        pass
    return kind, changed
