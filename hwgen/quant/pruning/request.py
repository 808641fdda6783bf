"""The options that ask for pruning, and the sparsity that they give each layer."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hwgen.graph.names import matches_any
from hwgen.graph.pruning_record import PruningRecord
from hwgen.support.errors import InputError

Part = Literal["weights", "activations"]
PARTS: tuple[Part, ...] = ("weights", "activations")
NOTHING_ASKED = "Say how much to prune, with --prune-weights or --prune-activations."


@dataclass(frozen=True)
class Amount:
    """A layer's sparsity. A `pooled` layer reaches it together with the other pooled ones."""

    sparsity: float
    pooled: bool = False


@dataclass(frozen=True, kw_only=True)
class Request:
    """One pruning pass. `layers` gives names or patterns their own sparsity."""

    part: Part
    sparsity: float | None = None
    layers: Mapping[str, float] = field(default_factory=dict)
    granularity: str = "element"
    scope: str = "local"
    method: str = "l1"
    seed: int = 0

    def amounts(
        self, names: Mapping[str, Sequence[str]], spared: Collection[str] = ()
    ) -> dict[str, Amount]:
        """By layer, given all of its `names`. Only a rule of their own reaches the `spared`.

        A name beats a pattern, and a later pattern an earlier one.
        """
        own: dict[str, float] = {}
        known = [name for aliases in names.values() for name in aliases]
        for pattern in sorted(self.layers, key=known.__contains__):
            matched = [layer for layer, aliases in names.items() if matches_any(pattern, aliases)]
            if not matched:
                nearest = difflib.get_close_matches(pattern, list(names), cutoff=0)
                raise InputError(
                    f'[layers."{pattern}"] sets prune_{self.part}, and matches no layer with '
                    f"weights. The nearest names are {', '.join(map(repr, nearest)) or 'none'}."
                )
            own |= dict.fromkeys(matched, self.layers[pattern])
        general = Amount(self.sparsity or 0, self.scope == "global")
        amounts = {
            layer: Amount(own[layer]) if layer in own else general
            for layer in names
            if layer in own or layer not in spared
        }
        return {layer: amount for layer, amount in amounts.items() if amount.sparsity}

    def record(self, layer: str, amount: Amount, pruned: int, total: int) -> PruningRecord:
        return PruningRecord(
            layer=layer,
            part=self.part,
            granularity=self.granularity,
            scope="global" if amount.pooled else "local",
            method=self.method,
            seed=self.seed if self.method == "random" else None,
            sparsity=amount.sparsity,
            pruned=int(pruned),
            total=int(total),
        )


def asks_for_pruning(options: Mapping[str, Any]) -> bool:
    """Whether the options give any sparsity, even one of zero."""
    tables = (options, *(options.get("layers") or {}).values())
    return any(f"prune_{part}" in table for table in tables for part in PARTS)


def pruning_requests(options: Mapping[str, Any]) -> list[Request]:
    """The passes that validated options ask for, weights first."""
    keys = [key for key in ("granularity", "scope", "method", "seed") if f"prune_{key}" in options]
    manner = {key: options[f"prune_{key}"] for key in keys}
    requests = []
    for part in PARTS:
        key, tables = f"prune_{part}", options.get("layers") or {}
        layers = {name: table[key] for name, table in tables.items() if table.get(key) is not None}
        if layers or key in options:
            requests.append(Request(part=part, sparsity=options.get(key), layers=layers, **manner))
    if keys and not requests:
        raise InputError(
            f"prune_{keys[0]} says how to prune, but not how much. Add --prune-weights or "
            "--prune-activations with a sparsity, as in 0.75."
        )
    return [request for request in requests if request.sparsity or any(request.layers.values())]
