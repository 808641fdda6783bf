"""The catalogue as text: docs/passes.md."""

import textwrap
from collections.abc import Iterator

from hwgen.catalogue.entry import KINDS, Argument, PassInfo
from hwgen.catalogue.lookup import list_passes
from hwgen.support.options import EmitOptions, QuantizeOptions

_INTRODUCTION = """\
# Passes

`hwgen passes --markdown` writes this page from the passes themselves. The
[tutorial](tutorials/passes.md) shows them at work, and how to add your own.

| From | Run a pass with |
|---|---|
| the command line | `hwgen pass NAME MODEL [ARGUMENTS] [-o FILE.hwg]`; `-o` saves the graph |
| Python | `hwgen.run_pass(NAME, model, **arguments)`, with `_` for `-` and lists for repeats |
| a configuration | a `[[passes]]` table with `pass = "NAME"` and the arguments as keys |

The *standard rewrites* simplify every model on import. They are listed in their order, from
`remove_dead_nodes` on, and each gets the model as the earlier ones leave it. Every pass takes
`--config`, `--outputs`, `--input-shape`, `--signature` and `--sequence-length`. Other passes run
after the standard rewrites, and after the
pixel, YUV, pruning and `--passes` [options](command-line.md#options)."""

_COMMANDS = {QuantizeOptions: "quantize", EmitOptions: "emit"}


def passes_page() -> str:
    """The built-in passes, whatever plug-ins there are."""
    passes = [info for info in list_passes() if info.example]
    lines = [_INTRODUCTION, "", "| Kind | Passes |", "|---|---|"]
    for kind in KINDS:
        links = (f"[{info.name}](#{info.name})" for info in passes if info.kind == kind)
        lines.append(f"| {kind} | {', '.join(links)} |")
    for kind in KINDS:
        lines += ["", f"## {kind.capitalize()} passes"]
        for info in passes:
            lines += _section(info) if info.kind == kind else ()
    return "\n".join(lines) + "\n"


def argument_text(argument: Argument) -> str:
    """What the argument means, whether it can be repeated, and its default."""
    default = argument.default
    if isinstance(default, bool):
        default = "on" if default else None
    elif isinstance(default, tuple | list):
        default = ", ".join(map(str, default)) or None
    notes = ["Repeatable."] * argument.repeatable + ["Required."] * argument.required
    notes += [] if default is None else [f"Default: `{default}`."]
    return " ".join([argument.description, *notes]).strip()


def _section(info: PassInfo) -> Iterator[str]:
    yield from ("", f"### {info.name}", "", textwrap.fill(info.summary, 100), "")
    if info.details:
        yield from (info.details, "")
    if info.arguments:
        yield from ("| Argument | Meaning |", "|---|---|")
        for argument in info.arguments:
            switch = f"/ --no-{argument.flag[2:]}" if argument.default is True else ""
            spelled = f"{argument.flag} {argument.placeholder or switch}".strip()
            cells = f"`{spelled}`", argument_text(argument)
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        yield ""
    if info.options:
        yield f"Takes the options of `hwgen {_COMMANDS[info.options]}`."
    elif not info.arguments:
        yield "Takes no arguments."
    file, _, test = info.example.partition("::")
    yield f"Example: `{test}` in [{file}](../{file})."
