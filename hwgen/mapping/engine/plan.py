"""What a design with an engine knows besides its stages."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hwgen.gateware.engine.spec import EngineSpec
from hwgen.gateware.memory.store import StoreSpec

ENGINE_STAGE = "engine"


class StoredBand(NamedTuple):
    """After an `instruction`, so many `positions` of a layer lie from word `address` on."""

    instruction: int
    address: int
    positions: int


@dataclass(frozen=True, kw_only=True)
class StoredValue:
    """A value of the program, which is made in `bands`. A position has a `row` of numbers, each in
    so many `limbs`, and less `offset`."""

    name: str
    first_instruction: int
    bands: tuple[StoredBand, ...]
    row: int
    limbs: int
    signed: bool
    offset: int


@dataclass(frozen=True, kw_only=True)
class EngineLayer:
    """The engine `waits` for the layer's weights, and is `busy` with it, in cycles. A testbench can
    watch its `values`."""

    name: str
    action: str
    macs: int
    busy: int
    waits: int
    values: tuple[StoredValue, ...]

    @property
    def limit(self) -> str:
        """What sets its time. Loading overlaps computing, so a wait means that it took longer."""
        return "memory" if 10 * self.waits > self.busy else "compute"


@dataclass(frozen=True, eq=False, kw_only=True)
class EnginePlan:
    """An `external` image is read over AXI4. An `automatic` engine was taken because a stage per
    layer did not fit."""

    spec: EngineSpec
    image: tuple[int, ...]
    external: bool
    instructions: int
    layers: tuple[EngineLayer, ...]
    automatic: bool = False
    store: StoreSpec | None = None  # gives an external image instead of AXI4

    @property
    def image_bytes(self) -> bytes:
        return np.array(self.image, "<u8").tobytes()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.image_bytes).hexdigest()
