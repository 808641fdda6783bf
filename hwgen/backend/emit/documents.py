"""What describes the folder: its README, its Makefile and report.json."""

import hashlib
import json
import math
from dataclasses import asdict
from typing import Any, TypeVar

from pydantic import BaseModel

from hwgen.backend.emit import report
from hwgen.backend.emit.bus import bus_section, shell_spec
from hwgen.backend.emit.names import (
    Files,
    image_file,
    model_file,
    rom_file,
    stage_modules,
    top_module,
)
from hwgen.backend.emit.queues import queue_of
from hwgen.backend.emit.templates import render
from hwgen.backend.flow.swap import FILE_LIST
from hwgen.graph import Graph
from hwgen.graph.data_record import data_record
from hwgen.graph.pixels import without_pixels
from hwgen.graph.quantization_record import KEY, record_of
from hwgen.mapping.design import AxisPort, Design, Stage
from hwgen.mapping.devices.area import Area
from hwgen.mapping.engine.plan import ENGINE_STAGE, EnginePlan
from hwgen.mapping.goal import Goal
from hwgen.sim.plan import BUILD_FOLDER

_Section = TypeVar("_Section", bound=BaseModel)


def document_files(
    design: Design,
    graph: Graph,
    name: str,
    board: dict[str, Any] | None,
    wrapper: Area,
    link_fps: float | None,
) -> Files:
    """`board` is that section of the report, and `wrapper` what the board adds to the core."""
    record, shell = record_of(graph), shell_spec(design, name)
    names = {key: known for key in ("columns", "classes") if (known := data_record(graph).get(key))}
    readme = render(
        "README.md",
        name,
        design=design,
        board=board,
        link=board and link_fps and {"line": board["link"], "baud": board["baud"], "fps": link_fps},
        shell=shell,
        pixels=without_pixels(graph)[1],
        quantization=record,
        names=names,
        ports=design.inputs + design.outputs,
        roms=[rom for stage in design.stages for rom in stage.roms if not rom.loaded],
        build_folder=BUILD_FOLDER,
        file_list=FILE_LIST,
    )
    model = _section(report.Model, design.program, file=model_file(name), **names)
    optional = {"board": board, KEY: record and record.model_dump()}
    sections: dict[str, Any] = {key: section for key, section in optional.items() if section}
    whole = report.Report(model=model, design=_design(design, name, wrapper), **sections)
    if shell:
        whole.design.bus = bus_section(shell, name)
    if link_fps:
        whole.design.link_fps = link_fps
    text = json.dumps(whole.model_dump(exclude_unset=True), indent=2)
    return {"README.md": readme, "report.json": f"{text}\n".encode()}


def _section(kind: type[_Section], source: object, **given: Any) -> _Section:
    """The keys that are not `given` take the attributes of `source` that have their names."""
    shared = [key for key in kind.model_fields if key not in given and hasattr(source, key)]
    return kind(**{key: getattr(source, key) for key in shared}, **given)


def _design(design: Design, name: str, wrapper: Area) -> report.Design:
    modules = stage_modules(design, name)
    layers: dict[str, list[Stage]] = {}
    for stage in design.stages:
        layers.setdefault(stage.layer, []).append(stage)
    return _section(
        report.Design,
        design,
        name=name,
        top=top_module(name),
        interval_cycles=design.interval,
        latency_cycles=design.latency,
        estimate=_estimate(design.area + wrapper),
        framing=design.port_style.framing,
        inputs=[_port(port) for port in design.inputs],
        outputs=[_port(port) for port in design.outputs],
        layers=[_layer(layer, stages) for layer, stages in layers.items()],
        stages=[_stage(stage, name, modules[stage.name]) for stage in design.stages],
        engine=design.engine and _engine(design, design.engine, name),
        image=design.goal and _image(design.stream_image, design.goal, name),
    )


def _image(image: bytes, goal: Goal, name: str) -> report.Image:
    return report.Image(
        file=f"mem/{image_file(name)}",
        bytes=len(image),
        sha256=hashlib.sha256(image).hexdigest(),
        goal=report.GOAL.dump_python(goal, mode="json", exclude={"technology"}),
    )


def _engine(design: Design, engine: EnginePlan, name: str) -> report.Engine:
    roms = (rom for stage in design.stages if stage.name == ENGINE_STAGE for rom in stage.roms)
    return _section(
        report.Engine,
        engine,
        image=f"mem/{image_file(name) if engine.external else rom_file(name, next(roms))}",
        memory=_memory(engine),
        image_bytes=len(engine.image_bytes),
        image_sha256=engine.digest,
        input_width=design.port_style.input_width,
        output_width=design.port_style.output_width,
        layers=[
            _section(report.EngineLayer, one, cycles=one.busy + one.waits, waiting_cycles=one.waits)
            for one in engine.layers
        ],
    )


def _estimate(area: Area) -> report.Resources:
    return report.Resources(**{key: math.ceil(amount) for key, amount in asdict(area).items()})


def _port(port: AxisPort) -> report.Port:
    grid = port.port.quantization
    return _section(
        report.Port,
        port.port,
        prefix=port.prefix,
        beats=port.layout.beats,
        lines=port.layout.rows,
        lanes=port.layout.lanes,
        lane_bits=port.lane_bits,
        signed=port.range.signed,
        scale=None if grid is None else grid.scale.tolist(),
        zero_point=None if grid is None else grid.zero_point.tolist(),
        scale_axis=None if grid is None else grid.axis,
    )


def _layer(name: str, stages: list[Stage]) -> report.Layer:
    return report.Layer(
        name=name,
        stages=[stage.name for stage in stages],
        multipliers=sum(stage.multipliers for stage in stages),
        adders=sum(stage.adders for stage in stages),
        macs=sum(stage.macs for stage in stages),
        cycles=max(stage.cycles for stage in stages),
        estimate=_estimate(sum((stage.area for stage in stages), Area())),
    )


def _stage(stage: Stage, name: str, module: str) -> report.Stage:
    return _section(
        report.Stage,
        stage,
        instance=f"u_{stage.name}",
        module=module,
        memories=[f"mem/{rom_file(name, rom)}" for rom in stage.roms if not rom.loaded],
        queue_depth=queue.depth if (queue := queue_of(stage)) else 0,
        estimate=_estimate(stage.area),
    )


def _memory(engine: EnginePlan) -> str:
    if engine.store:
        return "sdram" if engine.store.sdram else "flash"
    return "axi" if engine.external else "chip"
