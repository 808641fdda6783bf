"""From a prepared graph and the options to its quantized form."""

import logging

from hwgen import quant
from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.graph.host_part import with_hardware_inputs
from hwgen.graph.pixels import with_pixels, without_pixels
from hwgen.graph.quantization_record import Origin
from hwgen.quant.completion import whole_form
from hwgen.quant.default_statistics import DEFAULT_RANGE
from hwgen.quant.guard import quantize_checked
from hwgen.quant.pixels import calibration_data
from hwgen.quant.pruning.records import carry_masks
from hwgen.steps.data_record import with_input_ranges
from hwgen.steps.options.recipe import quantization_recipe
from hwgen.support.errors import InputError
from hwgen.support.options import Options
from hwgen.support.progress import Progress

ALREADY_FOLLOWED = "already_followed"
"""A key of the settings, once an earlier step has followed those about quantizing or has warned."""

_log = logging.getLogger(__name__)


def quantize_graph(
    graph: Graph, settings: Options, progress: Progress, *, for_one_run: bool = False
) -> tuple[Graph, Dataset | None]:
    """The quantized graph, and the calibration data if there is any that it takes as input."""
    origin, recipe = _origin(settings), quantization_recipe(settings)
    quant.load_target(recipe.target)  # a wrong name is an error for any model
    plain = without_pixels(graph)[0]
    whole = whole_form(plain) if quant.is_quantized(plain) else None
    source = settings.get("calibrate", None if whole else settings.get("data"))
    data, samples = (None, None) if source is None else calibration_data(source, graph)
    calibration = None if origin == "default_range" else data
    graph, steps = without_pixels(with_input_ranges(graph, calibration, settings))
    if whole:
        _warn_of_kept_scales(settings, recipe)
        quantized = graph if whole is plain else quant.quantize(graph, None)
    else:
        accepted = bool(settings.get("accept_loss"))
        quantized = quantize_checked(
            graph,
            data,
            origin,
            recipe,
            progress,
            accept_loss=accepted,
            pixels=steps,
            for_one_run=for_one_run,
        )
    quantized = carry_masks(graph, quantized)
    if starts := settings.get("inputs"):
        if steps:
            raise InputError(
                "The pixel options put preprocessing into hardware, and --inputs keeps the start "
                "of the model on the host. Leave one of them out."
            )
        quantized = with_hardware_inputs(quantized, starts)
    return with_pixels(quantized, steps), samples


def types_only(settings: Options) -> Options:
    """For a look at a model's types, which need no data and which no loss changes."""
    guess: Options = {"default_range": DEFAULT_RANGE} if "data" not in settings else {}
    return {**guess, **settings, "accept_loss": True, "accept_scale": True}


def _origin(settings: Options) -> Origin:
    if "calibrate" in settings:
        return "calibrate"
    return "data" if "data" in settings and "default_range" not in settings else "default_range"


def _warn_of_kept_scales(settings: Options, recipe: quant.Recipe) -> None:
    """For the keys of a shared file. As flags, most of them have been refused."""
    unused: list[str] = [
        key for key in ("calibrate", "target", "calibrator", "repairs") if key in settings
    ]
    if "prune_activations" in settings and "calibrate" in unused:
        unused.remove("calibrate")
    unused += ["the widths given"] if recipe.widths != quant.Widths() else []
    if unused and ALREADY_FOLLOWED not in settings:
        _log.warning(
            "The model is already quantized, so its scales do not follow %s.", " or ".join(unused)
        )
