"""Every option, declared once: its type, and its flag's placeholder, help and panel.

An option has the same name as a flag, a key of the configuration and a keyword in Python. None is
the same as leaving it out. The command line reads this module, so it must stay quick to import.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

from hwgen.support.option_tables import CsvOptions, ImageOptions
from hwgen.support.option_types import (
    ANY_CASE,
    AS_LIST,
    AS_TEXT,
    WHOLE,
    Before,
    Count,
    InputShapes,
    Numbers,
    Share,
    Within,
)

FilePath = str | os.PathLike[str]
Data = Any
"""A path, an array with samples first, a mapping of such arrays by name, or an iterable."""

Step = str | Mapping[str, Any]
"""A pass's name, or a table with that name as `pass` and with its arguments."""

Rate = Annotated[float, Within(gt=0, allow_inf_nan=False), AS_TEXT]
Amount = Annotated[int, Within(ge=0), WHOLE]
Text = Annotated[str, AS_TEXT]
Names = Annotated[Sequence[str], AS_LIST]
NameOrFile = Annotated[FilePath, Before(str, alone=True)]
Width = Annotated[int, Within(ge=1, le=16), AS_TEXT]
FormatName = Annotated[str, ANY_CASE]
FractionBits = Annotated[int, Within(ge=-32, le=32), AS_TEXT]

SPEEDS = ("multipliers", "interval", "fps", "latency", "fastest")
"""Each of these options sets the design's speed, so only one may be given."""


@dataclass(frozen=True)
class Flag:
    """An option on the command line. Without a `placeholder` it is a switch."""

    panel: str | None
    placeholder: str
    help: str
    repeatable: bool = False
    negatable: bool = False


_general = partial(Flag, None)
_quantization = partial(Flag, "Quantization")
_pruning = partial(Flag, "Pruning")
_pixels = partial(Flag, "Preprocessing")
_design = partial(Flag, "Design")
_ports = partial(Flag, "Ports")
_simulation = partial(Flag, "Simulation")
_synthesis = partial(Flag, "Synthesis")


class FileOptions(TypedDict, total=False):
    config: Annotated[
        FilePath | None,
        Before(lambda given: given, alone=True),
        _general("FILE", "Options in TOML. Flags override them."),
    ]


class WriteOptions(TypedDict, total=False):
    force: Annotated[bool | None, _general("", "Replace files that you wrote or edited.")]


class DataOptions(TypedDict, total=False):
    images: ImageOptions | None
    csv: CsvOptions | None
    accept_scale: Annotated[
        bool | None, _general("", "Take data that seems to be on the wrong scale.")
    ]


class ModelOptions(FileOptions, total=False):
    """How a model is read."""

    example_input: Any
    outputs: Annotated[
        Names | None,
        _general(
            "NAME", "End the model at this tensor or layer. Repeat for several.", repeatable=True
        ),
    ]
    sequence_length: Annotated[
        Count | None, _general("N", "The number of tokens, if the model leaves it open.")
    ]
    input_shape: Annotated[
        InputShapes | None,
        _general(
            "[NAME=]N,...",
            "An input's shape, if the model leaves axes open. Default: the data's. Repeatable.",
            repeatable=True,
        ),
    ]
    signature: Annotated[
        str | None, _general("NAME", "The function of a TFLite file. Default: serving_default.")
    ]
    state: Annotated[
        Annotated[Literal["carry", "reset"], ANY_CASE] | None,
        _general("carry|reset", "Whether state lasts from one sample to the next."),
    ]
    feed_back: Annotated[
        Names | None,
        _general("OUTPUT=INPUT", "Tie a state's output to its input. Repeatable.", repeatable=True),
    ]
    streaming: Annotated[
        bool | None, _general("", "Make a causal model take one step of time per frame.")
    ]


class FloatOptions(ModelOptions, DataOptions, total=False):
    """What it takes to run a model as it is."""


class WidthOptions(TypedDict, total=False):
    """The fields of `Bits`: at the top, in `[operators.NAME]` and in `[layers."PATTERN"]`."""

    weight_bits: Annotated[Width | None, _quantization("N", "The weights' width, 1 to 16.")]
    activation_bits: Annotated[Width | None, _quantization("N", "The activations' width, 1 to 16.")]
    weight_format: Annotated[
        FormatName | None,
        _quantization("NAME", "int, e4m3, e5m2, e2m3, e3m2, e2m1, log, mxint8, mxint4 or mxfp4."),
    ]
    activation_format: Annotated[
        FormatName | None, _quantization("NAME", "int, e4m3, e5m2, e2m3, e3m2, e2m1 or log.")
    ]
    weight_fraction_bits: Annotated[
        FractionBits | None, _quantization("N", "For fixed: the weights' bits after the point.")
    ]
    activation_fraction_bits: Annotated[
        FractionBits | None, _quantization("N", "For fixed: the activations' bits after the point.")
    ]


class SparsityOptions(TypedDict, total=False):
    """At the top, and in `[layers."PATTERN"]`."""

    prune_weights: Annotated[
        Share | None, _pruning("SPARSITY", "Prune this share of the weights, as in 0.75 or 75%.")
    ]
    prune_activations: Annotated[
        Share | None, _pruning("SPARSITY", "Prune this share of what the inner layers read.")
    ]


class PruneOptions(SparsityOptions, total=False):
    prune_granularity: Annotated[
        Annotated[Literal["element", "channel"], ANY_CASE] | None,
        _pruning("KIND", "element (default), or channel, which shrinks the layers."),
    ]
    prune_scope: Annotated[
        Annotated[Literal["local", "global"], ANY_CASE] | None,
        _pruning("KIND", "local (default): in each layer. global: over all layers."),
    ]
    prune_method: Annotated[
        Annotated[Literal["l1", "random"], ANY_CASE] | None,
        _pruning("NAME", "l1 (default): the smallest go. Or random."),
    ]
    prune_seed: Annotated[Amount | None, _pruning("N", "The seed of random. Default: 0.")]


class LayerOptions(WidthOptions, SparsityOptions, total=False):
    """A `[layers."NAME"]` table. These keys are the fields of `Folding`."""

    inputs: Count
    outputs: Count
    groups: Count
    kernel_rows: Count
    kernel_columns: Count
    pixels: Count
    digit_bits: Count
    tile: Count


class QuantizeOptions(FloatOptions, WriteOptions, WidthOptions, PruneOptions, total=False):
    passes: Annotated[
        Annotated[Sequence[Step], AS_LIST] | None,
        _general("NAME", "Run this pass after the standard ones. Repeatable.", repeatable=True),
    ]
    inputs: Annotated[
        Names | None,
        _general(
            "NAME",
            "Start the hardware at this tensor or layer. Repeat for several.",
            repeatable=True,
        ),
    ]
    calibrate: Annotated[
        Data, _quantization("DATA", "Typical inputs, to set a float model's ranges.")
    ]
    target: Annotated[
        NameOrFile | None,
        _quantization(
            "NAME", "int8 (default), u8-layer, u8-channel, s16-channel, fixed, tensorrt, or a file."
        ),
    ]
    operators: dict[str, WidthOptions] | None
    layers: dict[str, LayerOptions] | None
    calibrator: Annotated[
        str | None,
        _quantization("NAME", "mse (default), minmax, moving-average, percentile or kl."),
    ]
    percentile: Annotated[
        Annotated[float, Within(gt=50, le=100), AS_TEXT] | None,
        _quantization("P", "The percentile calibrator's setting. Default: 99.99."),
    ]
    default_range: Annotated[
        Numbers, _quantization("LOW,HIGH", "Quantize without data, for inputs in this range.")
    ]
    tighten: Annotated[
        bool | None,
        _quantization("", "Without data: estimate inner ranges from the weights.", negatable=True),
    ]
    repairs: Annotated[
        Names | None,
        _quantization("NAME,...", "equalize, channels, smooth, widen, rounding, bias or none."),
    ]
    accept_loss: Annotated[
        bool | None, _quantization("", "Go on although quantizing ruined the model.")
    ]
    pixel_scale: Annotated[
        Numbers,
        _pixels("X", "Take uint8 pixels; the model gets (pixel × scale − mean) / std. As 1/255."),
    ]
    pixel_mean: Annotated[Numbers, _pixels("X,...", "One, or one per channel.")]
    pixel_std: Annotated[Numbers, _pixels("X,...", "One, or one per channel.")]
    pixel_inputs: Annotated[
        Names | None,
        _pixels("NAME", "Which of several inputs takes pixels. Repeatable.", repeatable=True),
    ]
    yuv: Annotated[
        Text | None, _pixels("CHROMA", "Take YUV bytes, 444, 422 or 420, and convert them to RGB.")
    ]
    yuv_height: Annotated[Count | None, _pixels("N", "The camera's. Default: the model's.")]
    yuv_width: Annotated[Count | None, _pixels("N", "The camera's. Default: the model's.")]
    yuv_standard: Annotated[Text | None, _pixels("NAME", "bt601 (default), bt709 or bt2020.")]
    yuv_full_range: Annotated[
        bool | None, _pixels("", "Y runs from 0 to 255, not from 16 to 235.", negatable=True)
    ]


class EmitOptions(QuantizeOptions, total=False):
    architecture: Annotated[
        Annotated[Literal["auto", "stream", "engine"], ANY_CASE] | None,
        _design("KIND", "stream: a stage per layer. engine: one for all. Default: auto, by fit."),
    ]
    loadable: Annotated[
        bool | None, _design("", "Load the weights at run time, so that `reload` can change them.")
    ]
    keep_units: Annotated[
        bool | None, _design("", "Build an engine with every unit, and room for other models.")
    ]
    multipliers: Annotated[
        Count | None, _design("N", "The fastest design with at most N multipliers.")
    ]
    interval: Annotated[
        Count | None, _design("CYCLES", "The smallest design that takes a frame every CYCLES.")
    ]
    fps: Annotated[
        Rate | None, _design("RATE", "The smallest design that takes RATE frames a second.")
    ]
    latency: Annotated[
        Text | None, _design("TIME", "The smallest design that answers within TIME, as in 0.3ms.")
    ]
    fastest: Annotated[
        bool | None, _design("", "The lowest latency that fits the board or the limits.")
    ]
    max_logic: Annotated[Count | None, _design("N", "Use at most N logic cells.")]
    max_dsp: Annotated[Amount | None, _design("N", "Use at most N DSP blocks.")]
    max_bram: Annotated[Amount | None, _design("N", "Use at most N block RAMs.")]
    unroll: Annotated[
        bool | None,
        _design(
            "",
            "Adders for layers that take a vector per cycle. Default: where they fit.",
            negatable=True,
        ),
    ]
    adder_depth: Annotated[
        Amount | None, _design("N", "Levels of adders over the least in such a layer. Default: 2.")
    ]
    board: Annotated[
        NameOrFile | None, _design("NAME", "One of `hwgen boards`, or your own FILE.toml.")
    ]
    clock: Annotated[
        Rate | None, _design("MHZ", "The clock. Default: the board's fastest that routes, or 100.")
    ]
    link: Annotated[
        Annotated[Literal["uart", "spi"], ANY_CASE] | None,
        _design("KIND", "The board's link to its host: uart (default) or spi."),
    ]
    baud: Annotated[
        Count | None, _design("N", "The link's bits a second. Default: the board's fastest.")
    ]
    bus: Annotated[
        Annotated[Literal["axi", "wishbone"], ANY_CASE] | None,
        _ports("KIND", "Add a shell with registers, an interrupt and DMA: axi or wishbone."),
    ]
    bus_width: Annotated[
        Count | None, _ports("BITS", "The DMA's data width. Default: the least that keeps up.")
    ]
    name: Annotated[str | None, _design("NAME", "The prefix of every module and memory file.")]
    input_width: Annotated[Count | None, _ports("BITS", "The tdata width of the inputs.")]
    output_width: Annotated[Count | None, _ports("BITS", "The tdata width of the outputs.")]
    framing: Annotated[
        Annotated[Literal["frame", "video", "none"], ANY_CASE] | None,
        _ports("KIND", "frame (default): tlast ends it. video: tuser, and tlast per line. none."),
    ]
    pixel_rate: Annotated[
        Rate | None, _ports("MHZ", "A camera's pixel clock. The design then never makes it wait.")
    ]
    line_blanking: Annotated[
        Amount | None, _ports("PIXELS", "The camera's pause after each line. Default: 0.")
    ]
    frame_blanking: Annotated[
        Amount | None, _ports("LINES", "The camera's pause after each frame. Default: 0.")
    ]
    reset: Annotated[
        Annotated[Literal["high", "low"], ANY_CASE] | None,
        _ports("LEVEL", "The reset's active level: high (default) or low."),
    ]


class SimOptions(FileOptions, DataOptions, WriteOptions, total=False):
    data: Annotated[Data, _simulation("DATA", "Inputs. Default: the design's stored vectors.")]
    samples: Annotated[Count | None, _simulation("N", "Use only the first N samples.")]
    stalls: Annotated[
        Annotated[float, Within(ge=0, lt=1), AS_TEXT] | None,
        _simulation("FRACTION", "Pause every port on this share of cycles."),
    ]
    seed: Annotated[Amount | None, _simulation("N", "The seed of the pauses and resets.")]
    resets: Annotated[Amount | None, _simulation("N", "Reset the design N times in mid-frame.")]
    waves: Annotated[bool | None, _simulation("", "Write an FST waveform.")]
    simulator: Annotated[
        Annotated[Literal["verilator", "icarus"], ANY_CASE] | None,
        _simulation("NAME", "verilator (default), or icarus, which also finds X and Z."),
    ]
    coverage: Annotated[bool | None, _simulation("", "Measure line and toggle coverage.")]
    netlist: Annotated[bool | None, _simulation("", "Simulate the synthesized core (iCE40, ECP5).")]


class SynthOptions(FileOptions, total=False):
    route: Annotated[
        bool | None, _synthesis("", "Place and route, or stop after Yosys.", negatable=True)
    ]
    route_seed: Annotated[
        Annotated[int, Within(ge=0, lt=2**31), WHOLE] | None,
        _synthesis("N", "The seed of the placement."),
    ]
    draft: Annotated[
        bool | None,
        _synthesis("", "Synthesize each layer alone, and later only those that changed."),
    ]
    time_limit: Annotated[
        Rate | None, _synthesis("SECONDS", "Stop the synthesis tools after this long.")
    ]


class Options(EmitOptions, SimOptions, SynthOptions, total=False):
    """Everything that `build` takes."""


def flags_of(options: Any) -> dict[str, Flag]:
    """The options of one of these classes that the command line has."""
    return {
        name: mark
        for name, annotation in options.__annotations__.items()
        for mark in getattr(annotation, "__metadata__", ())
        if isinstance(mark, Flag)
    }
