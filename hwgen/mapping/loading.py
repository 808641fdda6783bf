"""What makes a stream design loadable: memories for its constants, and the image for those."""

import hashlib
from dataclasses import replace

import numpy as np

from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.engine.spec import WORD_BITS
from hwgen.gateware.image_port import ImagePort
from hwgen.graph import NameManager
from hwgen.integer.program import Program
from hwgen.mapping.design import Design, Stage
from hwgen.mapping.devices.area import Area
from hwgen.mapping.engine.image import checked_words
from hwgen.mapping.goal import Goal
from hwgen.mapping.layout import ceil_div
from hwgen.mapping.mapper import map_program
from hwgen.support.errors import InputError

_PORT_AREA = Area(130, 115)


def map_loadable(program: Program, goal: Goal) -> Design:
    """The same `goal` gives the same hardware whatever the loaded constants are."""
    if goal.unroll:
        raise InputError(
            "--unroll builds the weights into adders, so they cannot be loaded. Give only one of "
            "--unroll and --loadable."
        )
    if not program.loadable:
        raise InputError("This model has no weights or scales to load. Leave --loadable out.")
    return replace(_with_image(map_program(program, replace(goal, unroll=False))), goal=goal)


def _with_image(design: Design) -> Design:
    """With the stage that takes the image, which has every loaded memory in the stages' order."""
    roms = design.loaded_roms
    contents = b"".join(
        word.to_bytes(ceil_div(rom.width, 8), "little") for rom in roms for word in rom.words
    )
    contents += bytes(-len(contents) % (WORD_BITS // 8))
    image = checked_words(np.frombuffer(contents, "<u8").tolist(), identity := _identity(design))
    name = NameManager(stage.name for stage in design.stages).claim("image_port")
    port = Stage(
        name=name,
        kind="image",
        layer=name,
        sources=(),
        summary=f"checks the image, and fills {len(roms)} memories from it",
        transports=True,
        blueprint=Blueprint(ImagePort, words=len(image), identity=identity),
        inputs={},
        outputs={},
        roms=(),
        cycles=0,
        products={},
        macs=0,
        area=_PORT_AREA,
    )
    return replace(
        design, stages=(*design.stages, port), stream_image=np.array(image, "<u8").tobytes()
    )


def _identity(design: Design) -> int:
    """Tells an image for this hardware from one for any other."""
    streams = list(design.streams)
    hardware = [
        (
            stage.blueprint,
            [streams.index(name) for name in stage.inputs.values()],
            [(rom.width, len(rom.words) if rom.loaded else rom.words) for rom in stage.roms],
        )
        for stage in design.stages
    ]
    return int.from_bytes(hashlib.sha256(repr(hardware).encode()).digest()[: WORD_BITS // 8]) | 1
