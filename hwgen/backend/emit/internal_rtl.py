"""The stages' Amaranth components as Verilog, one file for each distinct module."""

import gc
import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from hwgen.backend.emit.circuit import verilog
from hwgen.backend.emit.names import Files, ModuleNames, stage_modules
from hwgen.backend.emit.templates import comment
from hwgen.backend.emit.verilog.elaboration import Elaborated, elaborate
from hwgen.backend.emit.verilog.heading import heading
from hwgen.backend.emit.verilog.printer import module_text
from hwgen.gateware.blueprint import Blueprint, kind_of
from hwgen.graph.collector import collector_paused
from hwgen.mapping.design import Design, Stage
from hwgen.support.progress import Progress


@dataclass(eq=False)
class _Module:
    """`owners` are the stages that use it."""

    elaborated: Elaborated
    parts: dict[str, "_Module"]
    heading: list[str]
    owners: dict[str, None] = field(default_factory=dict)
    name: str = ""


def internal_rtl_files(design: Design, name: str, progress: Progress) -> Files:
    modules = stage_modules(design, name)
    names, files = ModuleNames(name, modules.values()), {}
    circuits: dict[str, str] = {}
    for stage in design.stages:
        if stage.circuit and stage.circuit_module not in circuits:
            module = circuits[stage.circuit_module] = names.of_owner(stage.name, "circuit")
            files[f"rtl/{module}.v"] = verilog(stage.circuit, module)
    stages = {stage.name: (modules[stage.name], stage.blueprint) for stage in design.stages}
    roles = {stage.name: _role(stage) for stage in design.stages}
    return files | component_files(stages, names, "rtl", progress, circuits, roles)


@collector_paused()
def component_files(
    owners: Mapping[str, tuple[str, Blueprint]],
    names: ModuleNames,
    folder: str,
    progress: Progress,
    external: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
) -> Files:
    """Each owner's module, which has the given name, and its parts, which `names` names.

    `external` has the names of the modules that are written elsewhere. `roles` says what each owner
    does in the design.
    """
    distinct: dict[Hashable, _Module] = {}
    tops: dict[str, _Module] = {}
    for done, (owner, (name, blueprint)) in enumerate(owners.items()):
        progress("Writing Verilog", done, len(owners) + 1)
        if name not in tops:
            elaborated = elaborate(blueprint.build())
            tops[name] = _Module(
                elaborated, _parts(elaborated, distinct), heading(elaborated), name=name
            )
            gc.collect(0)  # Amaranth's cycles, without another walk through all that is kept
        _note_owner(tops[name], owner)

    for module in distinct.values():
        component, (owner, *others) = module.elaborated.component, module.owners
        kind, parameters = kind_of(type(component)), getattr(component, "parameters", {})
        module.name = names.shared(kind, parameters) if others else names.of_owner(owner, kind)
    files = {
        f"{folder}/{module.name}.v": _file(module, external or {}, roles or {})
        for module in [*tops.values(), *distinct.values()]
    }
    progress("Writing Verilog", len(owners) + 1, len(owners) + 1)
    return files


def _parts(elaborated: Elaborated, distinct: dict[Hashable, _Module]) -> dict[str, _Module]:
    parts = {}
    for instance, part in elaborated.parts.items():
        module = _Module(part, _parts(part, distinct), heading(part))
        key = part.netlist.identity(), *module.heading, *module.parts.values()
        parts[instance] = distinct.setdefault(key, module)
    return parts


def _note_owner(module: _Module, owner: str) -> None:
    module.owners[owner] = None
    for part in module.parts.values():
        _note_owner(part, owner)


def _role(stage: Stage) -> str:
    serves = "For layer" if stage.transports else "Layer"
    return f'{serves} "{stage.layer}", in u_{stage.name}: {stage.summary}'


def _file(module: _Module, external: Mapping[str, str], roles: Mapping[str, str]) -> bytes:
    uses = [f"{comment(roles[owner])}." for owner in module.owners if owner in roles]
    if len(uses) > 1:
        uses = textwrap.wrap(f"Shared by {', '.join(f'u_{owner}' for owner in module.owners)}.", 97)
    lines = [f"Module {module.name}", *uses, "", *module.heading]
    modules = {**external, **{instance: part.name for instance, part in module.parts.items()}}
    head = "".join(f"// {line}".rstrip() + "\n" for line in lines)
    return (head + module_text(module.elaborated, module.name, modules)).encode()
