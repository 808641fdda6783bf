"""A random model with its data and its settings: how it is drawn, saved and loaded."""

import json
from dataclasses import asdict, dataclass, replace

import numpy as np
import onnx
from hypothesis import strategies as st

from hwgen.graph.rounding import Rounding
from hwgen.mapping.devices.technology import TECHNOLOGIES
from hwgen.quant.targets import TARGETS, load_target
from tests.system.random_graphs.draft import Draft
from tests.system.random_graphs.layers import LAYERS

# Other tests add targets of their own as they run, which is after this file is read.
BUILT_IN_TARGETS = sorted(TARGETS, key=lambda name: (name != "int8", name))
MOST_LAYERS = 6
FORMATS = "e4m3", "e2m3", "e3m2", "e2m1", "log", "e5m2"


@dataclass(frozen=True)
class Settings:
    """`widths` has fields of `Bits`: under "" the default, and else those of a layer or an input.

    `goal` has fields of `Goal`, with a latency in cycles. `lanes` are those of the input and the
    output ports. `seed` gives the pinned foldings, the test frames, the stalls and the resets.
    `rounding` replaces the target's. If `exported`, the model comes back from Q/DQ ONNX.
    `arrays` is "any" for random multiply arrays, and "serial" or "tiles" for serial adders or
    Winograd tiles where they can be. On an `engine`, `seed` gives its size and `goal` is unused.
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


@dataclass(frozen=True, eq=False)
class Specimen:
    """`reference` is `model` in standard operators alone."""

    model: onnx.ModelProto
    reference: onnx.ModelProto
    feeds: dict
    settings: Settings

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model, folder / "model.onnx")
        onnx.save(self.reference, folder / "reference.onnx")
        np.savez(folder / "data.npz", **self.feeds)
        (folder / "settings.json").write_text(json.dumps(asdict(self.settings), indent=1) + "\n")

    @classmethod
    def load(cls, folder):
        models = (onnx.load(folder / f"{name}.onnx") for name in ("model", "reference"))
        settings = Settings(**json.loads((folder / "settings.json").read_text()))
        with np.load(folder / "data.npz") as feeds:
            return cls(*models, dict(feeds), settings)


@st.composite
def specimens(draw, engine=False):
    d = Draft(draw)
    for count in range(MOST_LAYERS):
        if count and not d.one_in(2):
            break
        results = d.choice(*LAYERS)(d)
        for name in [results] if isinstance(results, str) else results:
            d.add_result(d.within(name, 1000) if d.values[name].dtype == np.float32 else name)
    outputs = list(dict.fromkeys(d.unread + ([d.choice(*d.results)] if d.one_in(5) else [])))
    models = (d.model(nodes, d.inputs, outputs) for nodes in (d.nodes, d.reference_nodes))
    feeds = {name: d.values[name] for name in d.inputs}
    settings = _settings(d)
    if load_target(settings.target).weights.formats and d.one_in(3):
        formats = {
            "weight_format": d.choice(*FORMATS, "int", "mxint8", "mxint4-2", "mxfp4-4"),
            "activation_format": d.choice("int", *FORMATS),
        }
        settings = replace(settings, widths=settings.widths | {"": formats})
    return Specimen(*models, feeds, replace(settings, engine=engine))


def _settings(d):
    target = d.choice(*BUILT_IN_TARGETS)
    speeds = {
        "interval": d.choice(1, d.number(1, 40), d.number(1, 400)),
        "multipliers": d.number(1, 60),
        "latency": d.number(20, 500),
    }
    aim = d.choice(None, "interval", "interval", "interval", "multipliers", "latency")
    if sum(node.op_type == "Gemm" for node in d.nodes) >= 3:
        aim = "latency"
    goal = {aim: speeds[aim]} if aim else {}
    if aim == "latency" and speeds[aim] % 3 == 0:
        goal = {"fastest": True, "max_dsp": speeds["multipliers"]}
    goal |= {"unroll": d.choice(None, True, False), "adder_depth": d.choice(2, 0)}
    return Settings(
        target=target,
        widths=_widths(d, load_target(target)),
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


def _widths(d, target):
    def bits():
        rules = {"weight_bits": target.weights, "activation_bits": target.activations}
        return {key: d.number(rule.least_bits, rule.most_bits) for key, rule in rules.items()}

    widths = {"": bits()} if d.one_in(2) else {}
    if d.one_in(3):
        for name in d.choice(*d.inputs), d.choice(*d.nodes).name:
            widths[name] = {"activation_bits": bits()["activation_bits"]}
    return widths
