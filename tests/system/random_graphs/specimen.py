"""A random model with its data and its settings: how it is drawn, saved and loaded."""

import json
from dataclasses import asdict, dataclass, replace

import numpy as np
import onnx
from hypothesis import strategies as st

from hwgen.frontends.tflite.file import read_model
from hwgen.graph.rounding import Rounding
from hwgen.mapping.devices.board import builtin_boards
from hwgen.mapping.devices.technology import TECHNOLOGIES
from hwgen.quant.targets import TARGETS, load_target
from tests.system.random_graphs import qonnx_draft
from tests.system.random_graphs.draft import Draft
from tests.system.random_graphs.layers import LAYERS, tflite
from tests.system.random_graphs.tflite_draft import TfliteDraft

# Other tests add targets of their own as they run, which is after this file is read.
BUILT_IN_TARGETS = sorted(TARGETS, key=lambda name: (name != "int8", name))
MOST_LAYERS = 6
SOURCES = "onnx", "tflite", "qonnx"
BUILDS = "stages", "engine", "board"
FORMATS = "e4m3", "e2m3", "e3m2", "e2m1", "log", "e5m2"


@dataclass(frozen=True)
class Settings:
    """`widths` has fields of `Bits`: under "" the default, and else those of a layer or an input.

    `goal` has fields of `Goal`, with a latency in cycles. `lanes` are those of the input and the
    output ports. `seed` gives the pinned foldings, the test frames, the stalls and the resets.
    `rounding` replaces the target's. If `exported`, the model comes back from Q/DQ ONNX.
    `arrays` is "any" for random multiply arrays, and "serial" or "tiles" for serial adders or
    Winograd tiles where they can be. On an `engine`, `seed` gives its size and `goal` is unused.
    A `board` replaces `technology`. A `source` that is quantized keeps its own widths.
    """

    target: str
    widths: dict
    calibrator: str | None
    goal: dict
    technology: str
    pins: bool
    lanes: list
    ports: dict
    seed: int
    rounding: str | None
    exported: bool
    arrays: str | None = None
    engine: bool = False
    source: str = "onnx"
    board: str | None = None


@dataclass(frozen=True, eq=False)
class Specimen:
    """`reference` is `model` in standard operators alone. A TFLite model is its file's bytes."""

    model: onnx.ModelProto | bytes
    reference: onnx.ModelProto | None
    feeds: dict
    settings: Settings

    @property
    def content(self):
        return self.model if isinstance(self.model, bytes) else self.model.SerializeToString()

    @property
    def kinds(self):
        """The operators, as the file names them."""
        if isinstance(self.model, bytes):
            return [operator.kind for operator in read_model(self.model, "model").operators]
        return [node.op_type for node in self.model.graph.node]

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        name = "model.tflite" if self.settings.source == "tflite" else "model.onnx"
        (folder / name).write_bytes(self.content)
        if self.reference:
            onnx.save(self.reference, folder / "reference.onnx")
        np.savez(folder / "data.npz", **self.feeds)
        (folder / "settings.json").write_text(json.dumps(asdict(self.settings), indent=1) + "\n")

    @classmethod
    def load(cls, folder):
        settings = Settings(**json.loads((folder / "settings.json").read_text()))
        if settings.source == "tflite":
            model = (folder / "model.tflite").read_bytes()
        else:
            model = onnx.load(folder / "model.onnx")
        reference = onnx.load(folder / "reference.onnx") if settings.source == "onnx" else None
        with np.load(folder / "data.npz") as feeds:
            return cls(model, reference, dict(feeds), settings)


def plain_specimen(model, *outputs, **goal):
    """Of an `OnnxModel`, in int8 and with nothing else drawn."""
    feeds = {name: model.weights(6, *shape) for name, shape in model.inputs.items()}
    settings = Settings("int8", {}, None, goal, "ecp5", False, [None, None], {}, 0, None, False)
    return Specimen(proto := model.proto(*outputs), proto, feeds, settings)


@st.composite
def specimens(draw, source="onnx", build="stages", layers=None):
    """`layers` replaces those that a model of the `source` is made of."""
    if source == "tflite":
        d = TfliteDraft(draw)
        for layer in _layers(d, layers or tflite.LAYERS):
            d.add_result(layer(d))
        (model, feeds), reference, names = d.finish(d.outputs()), None, []
        may_share = False
    else:
        d = Draft(draw) if source == "onnx" else qonnx_draft.QonnxDraft(draw)
        for layer in _layers(d, layers or (LAYERS if source == "onnx" else qonnx_draft.LAYERS)):
            results = layer(d)
            for name in [results] if isinstance(results, str) else results:
                d.add_result(d.within(name, 1000) if d.values[name].dtype == np.float32 else name)
        ends, feeds = (d.inputs, d.outputs()), {name: d.values[name] for name in d.inputs}
        model, names = d.model(d.nodes, *ends), [node.name for node in d.nodes]
        reference = d.model(d.reference_nodes, *ends) if source == "onnx" else None
        kinds = [node.op_type for node in d.nodes]
        may_share = kinds.count("Gemm") >= 3 or kinds.count("Conv") >= 5
    settings = _settings(d, list(feeds), names, may_share)
    if load_target(settings.target).weights.formats and d.one_in(3):
        formats = {
            "weight_format": d.choice(*FORMATS, "int", "mxint8", "mxint4-2", "mxfp4-4"),
            "activation_format": d.choice("int", *FORMATS),
        }
        settings = replace(settings, widths=settings.widths | {"": formats})
    board = d.choice(*builtin_boards()) if build == "board" else None
    settings = replace(settings, engine=build == "engine", source=source, board=board)
    return Specimen(model, reference, feeds, settings)


def _layers(d, known):
    for count in range(MOST_LAYERS):
        if count and not d.one_in(2):
            break
        yield d.choice(*known)


def _settings(d, inputs, layers, may_share):
    target = d.choice(*BUILT_IN_TARGETS)
    speeds = {
        "interval": d.choice(1, d.number(1, 40), d.number(1, 400)),
        "multipliers": d.number(1, 60),
        "latency": d.number(20, 500),
    }
    aim = d.choice(None, "interval", "interval", "interval", "multipliers", "latency")
    if may_share:
        aim = "latency"
    goal = {aim: speeds[aim]} if aim else {}
    if aim == "latency" and speeds[aim] % 3 == 0:
        goal = {"fastest": True, "max_dsp": speeds["multipliers"]}
    goal |= {"unroll": d.choice(None, True, False), "adder_depth": d.choice(2, 0)}
    return Settings(
        target=target,
        widths=_widths(d, load_target(target), inputs, layers),
        calibrator=d.choice("minmax", "minmax", None, "percentile"),
        goal=goal | ({"max_dsp": 0} if aim and d.one_in(4) else {}),
        technology=d.choice(*TECHNOLOGIES),
        pins=d.one_in(3),
        lanes=[d.choice(None, None, None, None, 1, 2, 3, 8) for _ in range(2)],
        ports={"framing": "video" if d.one_in(6) else "frame", "reset_low": d.one_in(6)},
        seed=d.number(0, 2**16 - 1),
        rounding=d.choice(*map(str, Rounding)) if d.one_in(6) else None,
        exported=d.one_in(6),
        arrays=d.choice(None, "any", "serial", "tiles"),
    )


def _widths(d, target, inputs, layers):
    def bits():
        rules = {"weight_bits": target.weights, "activation_bits": target.activations}
        return {key: d.number(rule.least_bits, rule.most_bits) for key, rule in rules.items()}

    widths = {"": bits()} if d.one_in(2) else {}
    if layers and d.one_in(3):
        for name in d.choice(*inputs), d.choice(*layers):
            widths[name] = {"activation_bits": bits()["activation_bits"]}
    return widths
