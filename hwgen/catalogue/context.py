"""What a pass can ask for besides the graph, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.mapping.design import Design
from hwgen.passes.analyses import Table
from hwgen.quant.pixels import calibration_data
from hwgen.steps.building import design_of
from hwgen.steps.options.goal import goal_and_board
from hwgen.steps.options.reading import data_source, resolve, step_keywords
from hwgen.steps.quantizing import quantize_graph
from hwgen.support.display import shown
from hwgen.support.options import Options
from hwgen.support.outputs import check_destination
from hwgen.support.progress import Progress

Samples = Annotated[Any, "DATA"]
"""The type of an argument that takes a data set, in any form that `hwgen.run` does."""

OtherModel = Annotated[Any, "MODEL"]


@shown
@dataclass(frozen=True, eq=False, kw_only=True)
class PassResult:
    """What a pass made. `run_pass` fills in `name`, and `graph` if the pass leaves it as it is.

    Attributes:
        table: A row of named values for each name.
        facts: Named values about the whole model.
        files: The paths that were written.
        outputs: From a pass that runs the model, an array per output.
        steps: From a pipeline, the result of each of its passes.
    """

    name: str = ""
    graph: Graph | None = None
    table: Table = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    outputs: Mapping[str, Any] = field(default_factory=dict)
    steps: tuple["PassResult", ...] = ()


@dataclass(frozen=True, kw_only=True)
class Context:
    """Given to a pass that has a parameter named `context`.

    Attributes:
        settings: The general options, without those that reading the model has used up.
        source: The file that the model was read from, if the pass is run on one.
        as_read: Whether the graph still computes just what that file does.
        inputs: Paths that the pass must not write over.
    """

    settings: Options
    progress: Progress
    source: Path | None = None
    as_read: bool = False
    inputs: tuple[object, ...] = ()

    def options(self, step: Any) -> Options:
        """The options of the class `step`, as keys of a shared file, which may be idle."""
        shared = step_keywords(self.settings, step) | {"data": self.settings.get("data")}
        return resolve({"config": shared}, step)

    def data(self, source: Samples) -> Any:
        """`source`, to be read as the options say."""
        return data_source(source, self.settings)

    def dataset(self, source: Samples, graph: Graph) -> Dataset:
        """The samples as the source model takes them, so after any preprocessing of pixels."""
        return calibration_data(self.data(source), graph)[0]

    def quantized(self, graph: Graph) -> Graph:
        return quantize_graph(graph, self.settings, self.progress)[0]

    def design(self, quantized: Graph) -> Design:
        return design_of(quantized, *goal_and_board(self.settings), self.progress)

    def check_destination(self, path: Path | None) -> None:
        check_destination(path, [self.source, *self.inputs, *self.settings.values()])
