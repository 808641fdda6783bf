"""Recover the names that the user gave to layers."""

import re
from collections.abc import Sequence

import onnx

_PYTORCH_SCOPES = "pkg.torch.onnx.name_scopes"


def layer_names(nodes: Sequence[onnx.NodeProto]) -> list[str]:
    """A name per node: its PyTorch module's, such as `features.0`, or else its own.

    A function that a module calls between its submodules gets a name like `block.relu`.
    """
    places = [_place(node) for node in nodes]
    parents = {module[: dot.start()] for module, _ in places for dot in re.finditer(r"\.", module)}
    layers = {places[i][0]: i for i, node in reversed(list(enumerate(nodes))) if _is_layer(node)}
    names = []
    for index, (module, own) in enumerate(places):
        # What a module does ahead of its weights, such as padding, leaves the name to them.
        if module and (module in parents or index < layers.get(module, 0)):
            names.append(f"{module}.{own}")
        else:
            names.append(module or own or nodes[index].op_type.lower())
    return names


def _is_layer(node: onnx.NodeProto) -> bool:
    return node.op_type in ("Conv", "Gemm", "MatMul")


def _place(node: onnx.NodeProto) -> tuple[str, str]:
    """The path of the module that the node ran in, and the node's name within it."""
    # A layer that the exporter merged with its batch norm has that scope, but its own weights.
    is_generated = re.fullmatch(rf"(node_\w+|{re.escape(node.op_type)}_\d+)?", node.name)
    if is_generated and _is_layer(node) and "".join(node.input[1:2]).endswith(".weight"):
        return node.input[1].removesuffix(".weight"), node.op_type.lower()
    for entry in node.metadata_props:
        # A printed list: the path of each enclosing module, then the operation.
        if entry.key == _PYTORCH_SCOPES and (scopes := re.findall(r"'([^']*)'", entry.value)):
            return scopes[-2] if len(scopes) > 1 else "", scopes[-1]
    if node.name.startswith("/"):
        # The TorchScript exporter writes /layer1/layer1.0/conv1/Conv for layer1.0.conv1.
        *scopes, own = node.name[1:].split("/")
        path = [
            scope
            for scope, inner in zip(scopes, [*scopes[1:], ""], strict=False)
            if not inner.startswith(f"{scope}.")
        ]
        return ".".join(path), own
    return "", node.name.removeprefix("node_")
