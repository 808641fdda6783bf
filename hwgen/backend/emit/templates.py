"""Renders the Jinja templates, in which text from a user's model must stay text."""

import re
from functools import cache
from importlib import resources
from typing import Any

import jinja2
from amaranth.lib.wiring import Out

from hwgen.backend.emit import names
from hwgen.gateware.engine.readers import AXI_READ
from hwgen.support.wording import counted, duration, frame_rate

_AXI_READ = [(signal, member.shape, member.flow == Out) for signal, member in AXI_READ.items()]
_ASCII_SIGNS = str.maketrans({"×": "x", "→": "->", "−": "-"})


def comment(text: str) -> str:
    """One line of ASCII. Templates put words of their own first, so it cannot be a pragma."""
    escaped = text.translate(_ASCII_SIGNS).encode("unicode_escape").decode()
    # Yosys reads a line comment as a block comment.
    line = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)", " ", escaped).rstrip(".")
    # A backslash at the end, or C's trigraph for one, would take in the next line.
    return re.sub(r"(\\|\?\?/) *$", r"\g<0>;", line)


def _markdown(text: str) -> str:
    line = "".join(character if character.isprintable() else " " for character in text)
    escaped = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


@cache
def _environment() -> jinja2.Environment:
    folder = resources.files("hwgen.rtl_templates")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (folder / name).read_text(encoding="utf-8")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        comment=comment, counted=counted, markdown=_markdown, quoted='"{}"'.format, literal=ascii
    )
    environment.globals.update(
        duration=duration,
        frame_rate=frame_rate,
        image_file=names.image_file,
        axi=_AXI_READ,
        bits=lambda width: f"[{width - 1}:0] " * (width > 1),
        rom_file=names.rom_file,
        rom_module=names.rom_module,
    )
    return environment


def render(template: str, name: str, **values: Any) -> bytes:
    loaded = _environment().get_template(f"{template}.j2")
    return loaded.render(name=name, top=names.top_module(name), **values).encode()
