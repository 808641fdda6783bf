"""Draws specimens, checks them in batches, and shrinks one that fails."""

import tempfile
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis.database import InMemoryExampleDatabase

from hwgen.graph import Graph
from hwgen.integer.host import encode_inputs
from hwgen.integer.lowering import lower
from hwgen.passes import prepare
from hwgen.quant import is_quantized
from hwgen.support.errors import CheckError, InputError
from tests.system.random_graphs import bench, boards, compiler, extremes, meaning, runtimes
from tests.system.random_graphs.specimen import specimens

_CHOICE_BYTES = 4096


@dataclass
class Outcome:
    """At most one of `refusal` and `failure`. `operators` are those that got hardware.

    It was `compared` with the runtime of its format, and `linked` to a host on the virtual board.
    """

    refusal: str | None = None
    failure: Exception | None = None
    operators: set = field(default_factory=set)
    extremes: int = 0
    graph: Graph | None = None
    trial: bench.Trial | None = None
    compared: bool = True
    simulated: bool = False
    linked: bool = False

    @property
    def report(self):
        if isinstance(self.failure, AssertionError):
            return str(self.failure)
        return "".join(traceback.format_exception(self.failure, limit=-4))

    @property
    def place(self):
        """Where it failed, which tells one fault from another while shrinking."""
        frame = self.failure and traceback.extract_tb(self.failure.__traceback__)[-1]
        return frame and (frame.filename, frame.lineno)


def _choices(seed, index):
    """Hypothesis reads its choices from these, so that any one specimen can be drawn again."""
    return np.random.default_rng([seed, index]).bytes(_CHOICE_BYTES)


def _property(function, kind, database=None):
    return settings(
        database=database,
        deadline=None,
        derandomize=False,
        phases=[Phase.reuse, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )(given(specimens(**kind))(function))


def draw(seed, index, **kind):
    """`kind` has the arguments of `specimens`."""
    drawn = []
    _property(lambda specimen: drawn.append(specimen), kind).hypothesis.fuzz_one_input(
        _choices(seed, index)
    )
    return drawn[0]


def check(batch, simulator, through_link=False):
    """An outcome for each specimen. With no `simulator`, the checks end at the design."""
    outcomes = [_compile(specimen) for specimen in batch]
    if simulator:
        # The bench has no memory for an engine's image, which only the virtual board has.
        built = [each for each in outcomes if each.trial and not each.trial.design.external_image]
        if built:
            _simulate(built, simulator)
        if unsteady := [each for each in built if isinstance(each.failure, bench.Unsteady)]:
            for outcome in unsteady:
                outcome.failure = None
                outcome.trial.prolong()
            _simulate(unsteady, simulator)
        for specimen, outcome in zip(batch, outcomes, strict=True):
            if specimen.settings.board and outcome.trial and not outcome.failure:
                try:
                    built = outcome.graph, outcome.trial.design
                    outcome.linked = boards.check_folder(*built, specimen, through_link)
                except Exception as error:
                    outcome.failure = error
    return outcomes


def _compile(specimen):
    outcome, random = Outcome(), np.random.default_rng(specimen.settings.seed)
    try:
        graph = prepare(compiler.imported(specimen))
        source, is_float = specimen.settings.source, not is_quantized(graph)
        if source == "onnx":
            meaning.check_float_meaning(graph, specimen)
        elif is_float:
            runtimes.check_float_tflite(graph, specimen)
        outcome.graph = graph = compiler.quantized(
            compiler.with_carrying(graph, specimen), specimen
        )
        program = lower(graph)
        if source == "qonnx":
            outcome.compared = runtimes.check_qonnx(program, specimen)
        if source == "tflite" and not is_float:
            runtimes.check_integer_tflite(program, specimen)
        else:
            harsher = meaning.harsher_feeds(graph, specimen.feeds, random)
            meaning.check_each_node(graph, program, harsher)
        codes = extremes.frames_for(program, random)
        outcome.extremes = extremes.check_extremes(program, codes)
        typical = encode_inputs(program, specimen.feeds)
        codes = {name: np.concatenate([typical[name][:2], x]) for name, x in codes.items()}
        if program.carries_state:  # the bench repeats its frames, and a stream's results do not
            codes = {n: np.resize(x, (bench.MANY_FRAMES, *x.shape[1:])) for n, x in codes.items()}
        values = meaning.checked_values(program, codes)
        design = compiler.mapped(graph, program, specimen.settings)
        outcome.trial = bench.Trial(design, values, random)
        on_host = {(n.name, n.operator) for n in program.prologue.nodes + program.epilogue.nodes}
        outcome.operators = {n.operator for n in graph.nodes if (n.name, n.operator) not in on_host}
    except (InputError, CheckError) as error:
        outcome.refusal = str(error)
    except Exception as error:
        outcome.failure = error
    return outcome


def _simulate(outcomes, simulator):
    if simulator == "quickest":
        for name in bench.SIMULATORS:
            if part := [each for each in outcomes if bench.quickest_simulator(each.trial) == name]:
                _simulate(part, name)
        return
    try:
        with tempfile.TemporaryDirectory() as folder:
            logs = bench.simulate([outcome.trial for outcome in outcomes], Path(folder), simulator)
    except Exception as error:
        if len(outcomes) == 1:
            outcomes[0].failure = error
        else:  # some design does not build
            _simulate(outcomes[::2], simulator)
            _simulate(outcomes[1::2], simulator)
        return
    for outcome, runs in zip(outcomes, logs, strict=True):
        try:
            outcome.trial.judge(runs)
            outcome.simulated = True
        except AssertionError as error:
            outcome.failure = error


class _StillFails(Exception):
    pass


def shrink(seed, index, failed, simulator, attempts, **kind):
    """The simplest specimen found in so many `attempts` that fails as this one, and its outcome."""
    database, known, failing = InMemoryExampleDatabase(), {}, []

    def passes(specimen):
        data = tuple(samples.tobytes() for samples in specimen.feeds.values())
        key = specimen.content, repr(specimen.settings), data
        if key not in known and len(known) <= attempts:
            known[key] = check([specimen], failed.trial and simulator)[0] if known else failed
        if key in known and known[key].place == failed.place:
            failing.append((specimen, known[key]))
            raise _StillFails

    test = _property(passes, kind, database)
    with suppress(_StillFails):
        test.hypothesis.fuzz_one_input(_choices(seed, index))
    with suppress(_StillFails):
        test()
    return failing[-1]
