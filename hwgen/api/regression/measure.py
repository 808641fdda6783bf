"""Builds one case and takes its figures. This runs on a worker."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hwgen.api import commands
from hwgen.api.regression.inputs import received
from hwgen.api.regression.results import Figures
from hwgen.api.regression.suite import Case
from hwgen.api.regression.tools import Versions, versions
from hwgen.backend.flow.families import FAMILIES, RESOURCES
from hwgen.frontends.zoo import zoo_model
from hwgen.steps.options.reading import data_source
from hwgen.steps.preparing import dataset_for
from hwgen.support.options import EmitOptions, QuantizeOptions, SimOptions, SynthOptions

_CYCLES = ("interval_cycles", "latency_cycles")


def measure(root: Path, case: Case) -> tuple[Figures, Versions]:
    """The figures, and the tools that gave them."""
    tools = set()
    options = received(case.options, root)
    model = options.pop("model")
    if (stored := zoo_model(model)) and stored.suits(options):
        options.setdefault("data", stored.data_file)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "design")
        design = commands.emit_rtl(model, folder, config=_shared(options))["design"]
        figures = {key: design[key] for key in _CYCLES}
        figures |= {key: design["estimate"][key] for key in RESOURCES}
        accuracy = None
        if case.simulate:
            result = commands.simulate(folder, **_of(SimOptions, options))
            accuracy = result.accuracy
            tools.add("verilator")  # a shell's bus needs it with either simulator
            if str(options.get("simulator")).lower() == "icarus":
                tools.add("iverilog")
            if options.get("netlist"):
                tools.add("yosys")
            if options.get("stalls") or options.get("resets"):
                # Timing under random pauses says nothing about the design.
                same = {key: options[key] for key in ("simulator", "netlist") if key in options}
                result = commands.simulate(folder, samples=2, **same)
            figures["latency_cycles"] = result.latency_cycles
            if result.steady:
                figures["interval_cycles"] = result.interval_cycles
        elif "data" in options:
            accuracy = _golden_accuracy(model, options)
        if accuracy is not None:
            figures["accuracy"] = 100 * accuracy
        if case.synthesize:
            synth = commands.synthesize(folder, config=_of(SynthOptions, options))
            figures |= {f"synth_{key}": synth[key] for key in RESOURCES}
            figures |= {"fmax_mhz": synth["fmax_mhz"]} if "fmax_mhz" in synth else {}
            tools.add("yosys")
            if (router := FAMILIES[synth["family"]].router) and options.get("route") is not False:
                tools.add(router.nextpnr)
    # Asked last, as a tool may have installed itself on the way.
    return {key: _short(value) for key, value in figures.items()}, versions(root, sorted(tools))


def _golden_accuracy(model: Any, options: Mapping[str, Any]) -> float | None:
    """On the samples that a simulation would take."""
    graph = commands.quantize(model, config=_shared(options))
    data = dataset_for(data_source(options["data"], _of(QuantizeOptions, options)), graph)
    return commands.run(graph, data.head(options.get("samples"))).accuracy


def _shared(options: Mapping[str, Any]) -> Any:
    """A suite's options serve many models, as a file's do. Its data calibrates if nothing else."""
    return _of(EmitOptions, options) | {"data": options.get("data")}


def _of(step: Any, options: Mapping[str, Any]) -> Any:
    return {key: value for key, value in options.items() if key in step.__annotations__}


def _short(value: float) -> float:
    return int(value) if value == int(value) else round(float(value), 4)
