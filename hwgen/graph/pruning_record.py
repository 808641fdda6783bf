"""What a graph's metadata says of its pruning."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PruningRecord:
    """What a pass did to one layer: `pruned` of `total` weights, channels or measured inputs.

    `sparsity` is what was asked for. Inputs up to the magnitude `threshold` become zero.
    """

    layer: str
    part: str
    granularity: str
    scope: str
    method: str
    seed: int | None
    sparsity: float
    pruned: int
    total: int
    threshold: float | None = None

    @property
    def key(self) -> tuple[str, str]:
        """A later record with the same key takes this one's place."""
        return self.layer, "channels" if self.granularity == "channel" else self.part
