"""The network as operators on tensors, in float or with quantization annotations."""

from hwgen.graph.editor import GraphEditor
from hwgen.graph.graph import Graph, Node, Shape, Tensor
from hwgen.graph.names import NameManager, identifier
from hwgen.graph.quantization import Quantization

__all__ = [
    "Graph",
    "GraphEditor",
    "NameManager",
    "Node",
    "Quantization",
    "Shape",
    "Tensor",
    "identifier",
]
