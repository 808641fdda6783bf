"""Narrows layers in the order of area saved per error added, and finds how far that may go."""

import hashlib
import json
import logging
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hwgen.api.search.journal import Journal
from hwgen.api.search.knobs import Knob, Knobs, Setting, as_layers
from hwgen.api.search.runner import Trial, TrialRunner
from hwgen.api.search.trials import Fold, Layers, Problem, own_damage, score
from hwgen.data import Dataset
from hwgen.graph.container import pack
from hwgen.quant import load_target
from hwgen.quant.comparison import class_count
from hwgen.support.display import shown
from hwgen.support.errors import CheckError
from hwgen.support.progress import Progress
from hwgen.support.version import VERSION

_SAME_AREA = 1.02
"""Within this ratio, which the estimate cannot resolve, fewer bits of weights win."""

_SECOND_TRIES = 3
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class SearchPoint:
    """One choice of widths. Drops are in points against float, and `weight_memory` in bits.

    `layers` is the option of that name. `area` is `estimate` in logic cells, with flip-flops, DSP
    blocks and block RAMs at the prices by which the mapper chooses.
    """

    layers: Layers
    drop: float
    expected_drop: float
    sqnr: float
    area: float
    estimate: Mapping[str, int]
    weight_memory: int
    average_weight_bits: float
    average_activation_bits: float

    def within(self, max_drop: float) -> bool:
        return round(max(self.drop, self.expected_drop), 9) <= max_drop


@shown
@dataclass(frozen=True, kw_only=True)
class SearchResult:
    """`front` runs from `start` down in area, through `best`. `measure` says what a drop is of.

    Of the `trials`, `resumed` were read from an earlier run.
    """

    best: SearchPoint
    start: SearchPoint
    front: tuple[SearchPoint, ...]
    measure: str
    samples: int
    trials: int
    resumed: int


def search(
    problem: Problem,
    whole: Fold,
    max_drop: float,
    journal: Path | None,
    runner: TrialRunner,
    progress: Progress,
) -> SearchResult:
    """`whole` is how the chosen configuration will be calibrated and scored by its user."""
    log = Journal(journal, _fingerprint(problem))
    searcher = _Searcher(problem, whole, log, runner, progress)
    start = searcher.point(searcher.start, searcher.probes.values())
    if not start.within(max_drop):
        if round(start.drop, 9) > max_drop:
            raise CheckError(
                f"At its widest, the model already drops {start.drop:.2f} points, more than "
                f"{max_drop:g}. Allow more, or start wider with --target s16-channel. "
                "`hwgen compare` shows which layers cause it."
            )
        _log.warning(
            "At its widest, the model may already drop %.2f points on other data, so no layer "
            "is narrowed.",
            start.expected_drop,
        )
    else:
        searcher.explore(max_drop)
    passing = [point for point in searcher.points.values() if point.within(max_drop)]
    best = start
    while passing:
        least = min(point.area for point in passing)
        near = (point for point in passing if point.area <= least * _SAME_AREA)
        point = min(near, key=lambda point: (point.weight_memory, point.area))
        if point is start or searcher.holds_on(point, max_drop):
            best = point
            break
        passing.remove(point)
    measure = "accuracy" if whole.scored.labels is not None else "agreement with float"
    return SearchResult(
        best=best,
        start=start,
        front=_front(searcher.points.values(), kept=(start, best)),
        measure=measure if class_count(problem.graph) else "relative output error",
        samples=len(whole.scored),
        trials=log.trials,
        resumed=log.reused,
    )


class _Searcher:
    """`likely`, where a method takes it, lists trials for spare workers. It changes no result."""

    def __init__(
        self,
        problem: Problem,
        whole: Fold,
        journal: Journal,
        runner: TrialRunner,
        progress: Progress,
    ) -> None:
        self._problem, self._whole = problem, replace(problem, folds=(whole,))
        self._journal, self._runner, self._progress = journal, runner, progress
        self._knobs = Knobs(problem.graph, problem.recipe)
        self._damage: dict[tuple[Knob, int], float] = {}
        self.start: Setting = {knob: knob.widths[0] for knob in self._knobs.all}
        self.points: dict[str, SearchPoint] = {}
        self.probes = {
            (key, bits): Trial(own_damage, problem, as_layers(dict.fromkeys(knobs, bits)))
            for key, knobs, probed in self._kinds()
            for bits in probed
        }

    def point(self, setting: Setting, likely: Iterable[Trial] = ()) -> SearchPoint:
        return self._point_of(as_layers(setting), likely)

    def _point_of(self, layers: Layers, likely: Iterable[Trial] = ()) -> SearchPoint:
        result = dict(self._result(Trial(score, self._problem, layers), likely))
        del result["multipliers"]
        return self.points.setdefault(json.dumps(layers), SearchPoint(layers=layers, **result))

    def holds_on(self, point: SearchPoint, max_drop: float, likely: Iterable[Trial] = ()) -> bool:
        if len(self._problem.folds) == 1 or not point.within(max_drop):
            return point.within(max_drop)
        result = self._result(Trial(score, self._whole, point.layers, on_all_data=True), likely)
        if round(result["drop"], 9) <= max_drop:
            return True
        # The front then shows why this point was not chosen.
        self.points[json.dumps(point.layers)] = replace(point, drop=result["drop"])
        return False

    def explore(self, max_drop: float) -> None:
        self._measure_damage()
        path = [self.start]
        while following := self._step(path[-1], ()):
            path.append(following[1])
        # The count on the data is too noisy to steer by, so it only vetoes.
        end, high = 1, len(path)
        while end < high:
            middle, likely = (end + high) // 2, (path[place] for place in _middles(end, high))
            if self.point(path[middle], map(self._scoring, likely)).expected_drop > max_drop:
                high = middle
            else:
                end = middle + 1
        retreat = 1
        while end > 1 and not self.holds_on(
            self.point(path[end - 1]), max_drop, self._tries(path[end - 1], (), _SECOND_TRIES)
        ):
            end, retreat = max(1, end - retreat), 2 * retreat
        # The step that went too far may be a large one, with smaller ones behind it.
        setting, stuck = path[end - 1], set[Knob]()
        for left in range(_SECOND_TRIES, 0, -1):
            if following := self._step(setting, stuck):
                if self.point(following[1], self._tries(setting, stuck, left)).within(max_drop):
                    setting = following[1]
                else:
                    stuck.add(following[0])
        self._try_formats(setting, max_drop)

    def _try_formats(self, setting: Setting, max_drop: float) -> None:
        best = self.point(setting)
        for layer, name in self._knobs.formats(setting):
            rule = {**best.layers.get(layer, {}), "weight_format": name}
            rule.pop("weight_bits", None)
            tried = self._point_of({**best.layers, layer: rule})
            if tried.within(max_drop) and tried.area < best.area:
                best = tried

    def _tries(self, setting: Setting, stuck: Collection[Knob], left: int) -> Iterator[Trial]:
        """Every trial that so many second tries can come to."""
        if left and (following := self._step(setting, stuck)):
            yield self._scoring(following[1])
            yield from self._tries(setting, {*stuck, following[0]}, left - 1)
            yield from self._tries(following[1], stuck, left - 1)

    def _kinds(self) -> Iterator[tuple[str, list[Knob], list[int]]]:
        """The knobs of weights and of activations, and the widths at which they are probed."""
        for key in ("weight_bits", "activation_bits"):
            if knobs := [knob for knob in self._knobs.all if knob.key == key]:
                yield key, knobs, sorted({*knobs[0].widths[::2], knobs[0].widths[-1]})

    def _measure_damage(self) -> None:
        """One trial narrows all layers alike, and shows what each of them does alone."""
        for key, knobs, probed in self._kinds():
            results = [self._result(self.probes[key, b], self.probes.values()) for b in probed]
            for knob in knobs:
                energies = [sum(result.get(name, 0) for name in knob.tensors) for result in results]
                # Error grows by a factor with each bit less, and only luck makes it fall.
                logs = np.maximum.accumulate(np.log(np.maximum(energies, 1e-30))[::-1])[::-1]
                for bits in knobs[0].widths:
                    self._damage[knob, bits] = float(np.exp(np.interp(bits, probed, logs)))

    def _step(self, setting: Setting, stuck: Collection[Knob]) -> tuple[Knob, Setting] | None:
        """The knob that adds the least error per area saved, and the setting with it turned."""
        multipliers = self._result(self._scoring(self.start))["multipliers"]

        def area(setting: Setting) -> float:
            return self._knobs.area(setting, multipliers, self._problem.goal.technology)

        now, options = area(setting), []
        for knob, bits in setting.items():
            if knob not in stuck and bits != knob.widths[-1]:
                fewer = knob.widths[knob.widths.index(bits) + 1]
                turned = {**setting, knob: fewer}
                added = self._damage[knob, fewer] - self._damage[knob, bits]
                options.append((added / max(now - area(turned), 1e-9), knob, turned))
        return min(options, key=lambda option: option[0])[1:] if options else None

    def _scoring(self, setting: Setting) -> Trial:
        return Trial(score, self._problem, as_layers(setting))

    def _result(self, trial: Trial, likely: Iterable[Trial] = ()) -> dict[str, Any]:
        def run() -> dict[str, Any]:
            self._progress(f"Searching: trial {self._journal.trials}", 0, 0)
            return self._runner.result(trial, (t for t in likely if t.key not in self._journal))

        return self._journal.result(trial.key, run)


def _middles(low: int, high: int) -> Iterator[int]:
    """The places that a bisection can visit, level by level."""
    spans = deque([(low, high)])
    while spans:
        low, high = spans.popleft()
        if low < high:
            yield (middle := (low + high) // 2)
            spans += (low, middle), (middle + 1, high)


def _front(
    points: Collection[SearchPoint], kept: Collection[SearchPoint]
) -> tuple[SearchPoint, ...]:
    """Those that no other beats in both area and expected drop, and the `kept` ones."""

    def beaten(point: SearchPoint) -> bool:
        here = point.area, point.expected_drop
        others = ((other.area, other.expected_drop) for other in points)
        return any(a <= here[0] and drop <= here[1] and (a, drop) != here for a, drop in others)

    front = (point for point in points if point in kept or not beaten(point))
    return tuple(sorted(front, key=lambda point: (-point.area, -point.weight_memory)))


def _fingerprint(problem: Problem) -> str:
    digest = hashlib.sha256(pack({"graph": problem.graph}))
    recipe = replace(problem.recipe, target=load_target(problem.recipe.target).model_dump_json())
    digest.update(repr((VERSION, recipe, problem.goal)).encode())
    datasets: list[Dataset] = [d for fold in problem.folds for d in (fold.calibration, fold.scored)]
    for batch in (batch for dataset in datasets for batch in dataset.batches(256)):
        for array in (*batch.inputs.values(), batch.labels):
            digest.update(b"-" if array is None else array.tobytes())
    return digest.hexdigest()
