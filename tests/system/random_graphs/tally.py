"""A record of each graph, so that the parts of a long run add up to one table."""

import json
from collections import Counter

from hwgen.graph.state import states_of
from tests.system.random_graphs.specimen import BUILDS, SOURCES

_ARRAYS = "Paired", "Packed", "Crossed", "MixedArray", "SerialArray", "TransformSpec", "RoundsSpec"
_COLUMNS = {
    "Graphs": "graphs",
    "Refused": "refused",
    "Failed": "failed",
    "Like the runtime": "compared",
    "Exact in RTL": "simulated",
    "of these: state": "state",
    "formats": "formats",
    "special arrays": "arrays",
    "through a link": "linked",
}
HEADER = "File", "Built as", *_COLUMNS


def record(seed, index, specimen, outcome):
    settings, facts = specimen.settings, {"graphs": True}
    if outcome.failure or outcome.refusal:
        facts["failed" if outcome.failure else "refused"] = True
    else:
        facts["compared"] = outcome.compared
    if (outcome.simulated or outcome.linked) and not outcome.failure:
        graph, stages = outcome.graph, outcome.trial.design.stages
        grids = (tensor.quantization for tensor in graph.tensors.values() if tensor.quantization)
        hardware = "".join(repr(stage.blueprint) for stage in stages)
        facts |= {"simulated": True, "state": bool(states_of(graph)), "linked": outcome.linked}
        facts["formats"] = any(grid.format for grid in grids)
        facts["arrays"] = any(kind in hardware for kind in _ARRAYS)
    build = "board" if settings.board else "engine" if settings.engine else "stages"
    return {
        "graph": f"{seed}-{index}",
        "kind": [settings.source, build],
        "facts": [fact for fact, holds in facts.items() if holds],
        "operators": sorted(outcome.operators),
    }


def append(path, record):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(record) + "\n")


def latest(path):
    """The last record of each graph."""
    lines = path.read_text().splitlines() if path.exists() else []
    return list({each["graph"]: each for each in map(json.loads, lines)}.values())


def rows(records):
    def row(*names, part):
        counts = Counter(fact for each in part for fact in each["facts"])
        return [*names, *(f"{counts[fact]:,}" for fact in _COLUMNS.values())]

    kinds = [[source, build] for source in SOURCES for build in BUILDS]
    parts = [(kind, [each for each in records if each["kind"] == kind]) for kind in kinds]
    return [*(row(*kind, part=part) for kind, part in parts if part), row("All", "", part=records)]
