"""What the modules and files of a design are called. Each name starts with the design's."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

from hwgen.graph.names import NameManager, identifier
from hwgen.mapping.design import Design, Rom, Stage
from hwgen.support.errors import InputError

Files = dict[str, bytes]
"""Contents by path within the folder: what each pass returns."""

_SIZES_IN_A_NAME = 3


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise InputError(
            f"The name {name!r} cannot start a Verilog module's name. Use a letter and then up to "
            f"63 letters, digits and underscores, as in --name {identifier(name, 'net')}."
        )


def top_module(name: str) -> str:
    return f"{name}_top"


class ModuleNames:
    """Names modules for what they serve and their role, as in `kws_conv2d_1_matvec`.

    Two designs never share a name. One whose own name has an underscore sets the rest off with two,
    which the rest never has. And as a name ends in a role or a number, it is no design's top level.
    """

    def __init__(self, design: str, taken: Iterable[str] = ()) -> None:
        self._prefix = f"{design}__" if "_" in design else f"{design}_"
        self._names = NameManager(taken)

    def of_owner(self, owner: str, role: str) -> str:
        said = re.search(rf"(^|_){role}(_\d+)?$", owner)
        return self._claim(owner if said else f"{owner}_{role}")

    def shared(self, role: str, parameters: Mapping[str, Any]) -> str:
        """For a module that several stages use, as in `kws_queue_width8_depth33`."""
        sizes = islice(_sizes(parameters), _SIZES_IN_A_NAME)
        return self._claim("_".join([role, *sizes]))

    def _claim(self, words: str) -> str:
        return self._names.claim(self._prefix + re.sub("_+", "_", words))


def _sizes(parameters: Mapping[str, Any]) -> Iterator[str]:
    """The numbers above 1, and then those of the specifications among the parameters."""
    inner: dict[str, Any] = {}
    for key, value in parameters.items():
        items = value if isinstance(value, tuple) else (value,)
        if all(isinstance(item, Integral) for item in items) and max(items, default=0) > 1:
            yield key + "x".join(map(str, items[:_SIZES_IN_A_NAME])).replace("-", "m")
        for spec in items:
            if hasattr(spec, "build"):
                inner = inner | {k: v for k, v in vars(spec).items() if k not in inner}
    if inner:
        yield from _sizes({key: value for key, value in inner.items() if key not in parameters})


def stage_modules(design: Design, name: str) -> dict[str, str]:
    """The module of each stage. Stages with the same hardware share one."""
    alike: dict[str, list[Stage]] = defaultdict(list)
    for stage in design.stages:
        alike[repr(stage.blueprint)].append(stage)
    names, modules = ModuleNames(name), dict[str, str]()
    for first, *others in alike.values():
        role = first.blueprint.kind
        if others:
            role = role if first.transports else f"{identifier(first.kind)}_{role}"
            module = names.shared(role, first.blueprint.parameters)
        else:
            module = names.of_owner(first.name, role)
        modules |= {stage.name: module for stage in (first, *others)}
    return modules


def rom_module(name: str, rom: Rom) -> str:
    return f"{name}_{'ram' if rom.loaded else 'rom'}_{rom.style}"


def rom_file(name: str, rom: Rom) -> str:
    return f"{name}_{rom.name}.mem"


def image_file(name: str) -> str:
    return f"{name}_image.bin"


def model_file(name: str) -> str:
    return f"model/{name}.hwg"
