"""From a blend of plans to one whole plan for each layer."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from hwgen.mapping.overlap import Overlap, Shares
from hwgen.mapping.plan import Unit
from hwgen.mapping.selection import Terms

_STAGES = ((0.04, 2), (0.02, 4), (0.01, 10), (0.004, 100))
"""Paths within a share of the longest count too, so that one of several can be shortened; and
passing a limit by some share costs a multiple of that share of the objective."""

_MOST_STEPS = 40
_MOST_PAIRED = 160
_LEAST_GAIN = 3e-4
_SAME_PATH = 1.002

Picks = dict[Unit, int]


def whole(picks: Picks, areas: Mapping[Unit, np.ndarray]) -> Shares:
    return {unit: _only(n, len(areas[unit])) for unit, n in picks.items()}


@lru_cache(maxsize=1 << 14)
def _only(plan: int, plans: int) -> np.ndarray:
    """Always the same array, by which `Overlap.trace` knows the layers that did not change."""
    return 1.0 * (np.arange(plans) == plan)


class Rounding:
    """A descent that changes one or two layers at a time, among the plans that are `offered`."""

    def __init__(
        self,
        overlap: Overlap,
        areas: Mapping[Unit, np.ndarray],
        offered: Mapping[Unit, Sequence[int]],
        terms: Terms,
    ) -> None:
        self._overlap, self._areas, self._offered, self._terms = overlap, areas, offered, terms
        self._plans = [(unit, n) for unit, plans in offered.items() for n in plans]
        self._places = {plan: place for place, plan in enumerate(self._plans)}
        self._layers = np.repeat(np.arange(len(offered)), [len(p) for p in offered.values()])
        self._sizes = np.array([areas[unit][n] for unit, n in self._plans])
        self._edges: dict[Hashable, np.ndarray] = {}
        self._paths = np.empty((0, len(self._plans)))

    def descend(self, start: Picks, *, gently: bool = False) -> tuple[float, Picks]:
        """The objective and the plans. `gently` stays near a start that is nearly right."""
        taken = np.array([self._places[pick] for pick in start.items()])
        self._learn(taken)
        for softness, strictness in _STAGES[-1:] if gently else _STAGES:
            for _ in range(_MOST_STEPS):
                cost, changes = self._best_step(taken, softness, strictness)
                if not changes:
                    break
                trial = taken.copy()
                trial[self._layers[changes]] = changes
                if not self._learn(trial):
                    taken = trial
        return cost, dict(self._plans[n] for n in taken)

    def _learn(self, taken: np.ndarray) -> bool:
        """Whether the critical path of these plans is a new one."""
        latency = self._overlap.trace(whole(dict(self._plans[n] for n in taken), self._areas))
        # Under a deadline every cycle counts.
        tolerance = 1 + 1e-9 if self._terms.target else _SAME_PATH
        if latency <= self._paths[:, taken].sum(axis=1).max(initial=-1) * tolerance:
            return False
        path = self._overlap.critical_cycles(self._offered, self._edges)
        path[self._layers == 0] += latency - path[taken].sum()
        self._paths = np.vstack([self._paths, path])
        return True

    def _best_step(
        self, taken: np.ndarray, softness: float, strictness: float
    ) -> tuple[float, list[int]]:
        """The present objective, and the plans that would lower it most."""
        terms, present = self._terms, taken[self._layers]
        lengths = self._paths[:, taken].sum(axis=1)
        blur = softness * max(lengths.max(), 1)
        weights = np.exp((lengths - lengths.max()) / blur)
        weights /= weights.sum()
        growth = np.exp(np.clip((self._paths - self._paths[:, present]) / blur, -100, 100))
        change, used = self._sizes - self._sizes[present], self._sizes[taken].sum(axis=0)

        def costs(first: np.ndarray, second: np.ndarray, strictness: float) -> np.ndarray:
            spread = (growth[:, first].T * weights) @ growth[:, second]
            late = np.maximum(lengths.max() + blur * np.log(spread) - terms.target, 0)
            price = change @ terms.prices
            total = terms.worth * late + used @ terms.prices + price[first, None] + price[second]
            for n in np.flatnonzero(np.isfinite(terms.limits)):
                ones, others = used[n] - terms.limits[n] + change[first, n], change[second, n]
                if not strictness or ones.max() + others.max() <= 0:
                    continue
                over = ones[:, None] + others
                total += np.maximum(over, 0) * (strictness * terms.scale / max(terms.limits[n], 1))
            return total

        every = np.arange(len(change))
        alone, unlimited = (costs(every, taken[:1], n)[:, 0] for n in (strictness, 0))
        now = float(alone[taken[0]])
        # A pair is mostly a step that saves time and one that makes room for it.
        best = [np.argsort(each, kind="stable")[:_MOST_PAIRED] for each in (alone, unlimited)]
        paired = np.union1d(*best)
        both = costs(paired, paired, strictness)
        both[self._layers[paired, None] == self._layers[paired]] = np.inf
        step = [int(alone.argmin())]
        if both.min() < alone.min() - _LEAST_GAIN * now:
            step = paired[list(divmod(both.argmin(), len(paired)))].tolist()
        return now, step if min(both.min(), alone.min()) < now * (1 - _LEAST_GAIN) else []
