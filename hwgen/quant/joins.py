"""Lets the branches of a concatenation round straight to its grid."""

from collections.abc import Collection

from hwgen.graph import Graph
from hwgen.ops import traits


def share_joined_grids(graph: Graph, owners: dict[str, str], fixed: Collection[str]) -> None:
    """Change `owners`, so that a branch which only a join reads is rounded once, not twice.

    The tensors in `fixed` keep their grids.
    """
    for node in reversed(graph.nodes):
        if traits(node).copies and len(node.inputs) > 1 and node.outputs[0] in owners:
            for name in node.inputs:
                branch = _private_branch(graph, name, owners)
                if branch and branch[-1] not in fixed:
                    owners.update(dict.fromkeys(branch, owners[node.outputs[0]]))


def _private_branch(graph: Graph, name: str, owners: dict[str, str]) -> list[str]:
    """The tensors from `name` back to the owner of its grid, if nothing else needs their range."""
    branch = []
    while name in graph.producers and name not in graph.outputs and len(graph.consumers[name]) == 1:
        branch.append(name)
        if owners[name] == name:
            return branch
        node = graph.producers[name]
        if not (traits(node).copies or traits(node).picks_largest):
            break
        name = node.inputs[0]
    return []
