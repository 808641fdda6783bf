"""Saves and loads a `Graph` as a .hwg file."""

from pathlib import Path

from hwgen.graph.consistency import check_structure
from hwgen.graph.container import inconsistent, pack, read_section
from hwgen.graph.formats import NumberFormat
from hwgen.graph.graph import Graph, Node, Tensor
from hwgen.graph.quantization import Quantization
from hwgen.support.atomic import write_atomically

GRAPH_TYPES = (Graph, Node, Tensor, Quantization, NumberFormat)


def save_graph(graph: Graph, path: str | Path) -> None:
    write_atomically(Path(path), pack({"graph": graph}))


def load_graph(path: str | Path) -> Graph:
    graph = read_section(path, "graph", GRAPH_TYPES)
    try:
        if not isinstance(graph, Graph):
            raise ValueError("it holds no graph")
        check_structure(graph)
    except ValueError as error:
        raise inconsistent(path, error) from error
    return graph
