"""Float graphs whose branches meet again."""

import numpy as np

from hwgen.graph import GraphEditor, Tensor
from hwgen.ops.builder import add_node


def branches(join, *paths, dtype="float32", **attributes):
    """Input `x`, the layers of each path, named as `a.conv0`, and `join` on their ends."""
    editor = GraphEditor()
    editor.inputs.append(editor.tensor_names.claim("x"))
    editor.tensors["x"] = Tensor("x", (1, 5, 5, 4), dtype)
    ends = []
    for letter, path in zip("abc", paths, strict=False):
        last = "x"
        for index, (operator, constants, settings) in enumerate(path):
            names = [editor.add_constant("c", np.asarray(data, np.float32)) for data in constants]
            name = f"{letter}.{operator}{index}"
            last = add_node(editor, operator, [last, *names], name=name, **settings)
            editor.update_tensor(last, dtype="float32")
        ends.append(last)
    editor.outputs.append(add_node(editor, join, ends, name="join", **attributes))
    editor.update_tensor(editor.outputs[0], dtype="float32")
    return editor.finish()
