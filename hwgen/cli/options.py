"""The arguments that several commands share, and which options each kind of command takes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

import typer

from hwgen.cli.groups import Flags, FlagsOf, flag_annotation
from hwgen.support import options as declared

_ARGUMENTS = {
    "model": "MODEL",
    "output": "the design's folder as DIR",
    "quantized": "--output FILE.hwg (or -o)",
    "data": "--data DATA",
}
_MODELS = (
    "An .onnx, .tflite, .keras, .h5, .pt2 or .hwg file, a Hugging Face folder, hf:NAME or zoo:NAME."
)

ModelOrKey = Annotated[
    Path | None,
    typer.Argument(metavar="[MODEL]", help=f"{_MODELS} Default: --config's model."),
]
Folder = Annotated[
    Path | None,
    typer.Argument(metavar="[DIR]", help="A folder that emit wrote. Default: --config's output."),
]
OutputFolder = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="DIR", help="The folder to write the design to."),
]
Samples = Annotated[
    Path | None, typer.Option("--data", metavar="DATA", help="Inputs x, and labels y if any.")
]
Save = Annotated[
    Path | None, typer.Option(metavar="OUT.npz", help="Write one array per model output.")
]
_ALL = declared.flags_of(declared.Options)
if TYPE_CHECKING:
    Config: TypeAlias = Path | None
    Force: TypeAlias = bool | None
    AcceptScale: TypeAlias = bool | None
else:
    Config, Force = (flag_annotation(name, _ALL[name]) for name in ("config", "force"))
    AcceptScale = flag_annotation("accept_scale", _ALL["accept_scale"])

ModelFlags = Annotated[Flags, FlagsOf(declared.ModelOptions)]
ReadOnlyFlags = Annotated[Flags, FlagsOf(declared.QuantizeOptions, without=("force",))]
QuantizeFlags = Annotated[Flags, FlagsOf(declared.QuantizeOptions)]
EmitFlags = Annotated[Flags, FlagsOf(declared.EmitOptions)]
SimFlags = Annotated[Flags, FlagsOf(declared.SimOptions)]
SynthFlags = Annotated[Flags, FlagsOf(declared.SynthOptions)]
BuildFlags = Annotated[Flags, FlagsOf(declared.Options)]


def or_key(given: Path | None, config: Path | None, key: str, default: Path | None = None) -> Path:
    """An argument that the configuration's `key`, or else `default`, can stand in for."""
    from hwgen.steps.options.reading import given_or_stored, stored_path

    given = given or stored_path(config, key) or default
    return Path(given_or_stored(given, config, key, _ARGUMENTS[key]))


def or_output_key(given: Path | None, config: Path | None, default: Path | None = None) -> Path:
    """The folder that a command writes."""
    from hwgen.steps.options.reading import given_or_stored, stored_path

    given = given or stored_path(config, "output") or default
    return Path(given_or_stored(given, config, "output", "the folder to write as -o DIR"))


def or_save_key(save: Path | None, config: Path | None) -> Path | None:
    from hwgen.steps.options.reading import stored_path

    return save or stored_path(config, "save")


def or_force_key(force: bool | None, config: Path | None) -> bool:
    from hwgen.steps.options.reading import merged_options

    return bool(merged_options({"force": force, "config": config}).get("force"))
