"""Plans for a short latency: each resource goes where it saves a lone frame the most time.

Balancing gives every layer the same interval, but a frame also waits for each layer to fill. That
wait is most of the work of a dense layer or of a small feature map, so those get more.

A linear program chooses among a few plans for each layer, under the limits and the critical paths
seen so far. Its solution shows which other foldings are worth planning, and its shadow prices
which resources they should spare. Whole plans are then chosen in a few rounds, each corrected by
the exact latency and the area of the round before.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from hwgen.gateware.layer import windows_of
from hwgen.mapping.allocation import Allocator, Chosen
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Prices, Technology
from hwgen.mapping.fitting import Fit, measure
from hwgen.mapping.layout import ceil_div
from hwgen.mapping.overlap import Shares
from hwgen.mapping.plan import Choice, Plan, Unit
from hwgen.mapping.rounding import Picks, Rounding, whole
from hwgen.mapping.selection import Selection, Terms, select

SPREADS = ((3, 1, 0.4, 0.12), (1.7, 1, 0.6, 0.3), (1.25, 1.1, 1, 0.88, 0.75))
"""In each round, the cycles at which a layer gets new plans, relative to its present ones."""

_SLOWER = (2.2, 1.6, 1.3, 1.15)

_MOST_PATHS = 12
_CLOSE = 1.01
_MIXED_LAYERS = 6
_MIXED_CHOICES = 18
_FINALISTS = 24
_STARTS = (1.01, 1.15, 1.35)
_FAR = 1.12
_SLOWEST = 1.5
_ROUNDS = 6
_FORBIDDING = 1e4
_DEADLINE_RATIO = 200


@dataclass(frozen=True)
class Aim:
    """The smallest design that takes `cycles`, or with 0 the fastest one that is worth its area.

    A share of the latency is worth `ratio` times that share of the area, and a cycle at most
    `most_worth` logic cells.
    """

    cycles: int = 0
    ratio: float = _DEADLINE_RATIO
    most_worth: float = math.inf

    def cost(self, latency: int, price: float) -> tuple[float, float]:
        """The least is the best."""
        if self.cycles:
            return max(latency, self.cycles), price
        return (max(latency, 1) + price / self.most_worth) * price ** (1 / self.ratio), price


class LatencySearch:
    def __init__(self, allocator: Allocator, limits: Area, aim: Aim, start: Chosen) -> None:
        self._allocator, self._limits, self._aim = allocator, limits, aim
        self._overlap = allocator.overlap()
        self._options: dict[Unit, list[tuple[Choice, Plan]]] = {u: [] for u in allocator.units}
        self._areas = {unit: np.empty((0, 4)) for unit in allocator.units}
        self._prices = _vector(allocator.technology.prices)
        self._room, self._target = np.array(astuple(limits)), float(aim.cycles)
        self._worth = self._scale = 1.0
        self._blend: Selection | None = None
        self._present: dict[Unit, float] = {unit: choice.cycles for unit, choice in start.items()}
        base = allocator.technology
        self._open_markets = markets = [base]
        for resource in "dsp", "bram":
            if getattr(limits, resource) < math.inf:
                prices = replace(markets[-1].prices, **{resource: _FORBIDDING})
                markets.append(replace(base, prices=prices))
        for unit, choice in start.items():
            self._offer(unit, choice, markets)
        shares = whole(dict.fromkeys(start, 0), self._areas)
        self._weigh(shares, self._overlap.trace(shares))

    def explore(self, spread: Sequence[float]) -> float:
        """Plan more foldings. Returns what the best blend costs, which the aim wants low."""
        markets = self._open_markets
        for unit, cycles in self._present.items():
            limits = [cycles * factor for factor in spread]
            for choice in self._allocator.promising(unit, limits, markets[0]):
                self._offer(unit, choice, markets)
        blend = self._blend = self._solve()
        self._present = {unit: own @ self._cycles(unit) for unit, own in blend.shares.items()}
        self._open_markets = self._markets(blend.prices)
        used = np.sum([own @ self._areas[unit] for unit, own in blend.shares.items()], axis=0)
        late, price = self._aim.cost(round(blend.latency), used @ self._prices)
        beyond = max(1.0, (used / np.maximum(self._room, 1)).max())
        return float((late**2 * price if self._aim.cycles else late) * beyond**4)

    def results(self) -> Iterator[Fit]:
        """Designs that come ever nearer to the aim. Some may miss it, or the limits."""
        blend = self._blend or self._solve()
        if blend.prices[2] > 1.5 * self._prices[2]:
            self._offer_mixes(blend, self._open_markets[0])
            blend = self._solve()
        picks = {unit: int(own.argmax()) for unit, own in blend.shares.items()}
        missed = np.zeros(4)
        for turn in range(_ROUNDS):
            plans = {unit: self._options[unit][n][1] for unit, n in picks.items()}
            yield (result := measure(self._allocator, plans, self._limits))
            met = result.fits and result.netlist.latency <= (self._aim.cycles or math.inf)
            if turn == _ROUNDS - 1 or (met and turn > 1):
                return
            if turn > 1:
                missed += np.maximum(0, np.subtract(astuple(result.area), astuple(self._limits)))
            self._correct(picks, result, missed)
            blend = self._solve()
            before, picks = picks, self._round(blend, picks if turn else None)
            if picks == before and not result.fits:  # the next slower plans may be missing
                self._present = {u: self._options[u][n][0].cycles for u, n in picks.items()}
                self.explore(_SLOWER)
                self._correct(picks, result, missed)
                picks = self._round(self._solve(), None, slowest=_SLOWER[0])
            if picks == before:
                return

    def _markets(self, prices: np.ndarray) -> list[Technology]:
        """Prices of few kinds, so that plans are reused. A layer is often torn between DSP blocks
        and logic, so the price of those is tried on either side."""
        base = self._allocator.technology
        surcharges = np.clip(prices / prices[0] / self._prices, 1 / _FORBIDDING, _FORBIDDING)
        _, flip_flop, dsp, bram = map(float, self._prices * 2 ** np.log2(surcharges).round())
        factors = (1, 0.5, 3) if self._limits.dsp < math.inf else (1,)
        return [replace(base, prices=Prices(flip_flop, dsp * n, bram)) for n in factors]

    def _offer(self, unit: Unit, choice: Choice, markets: Sequence[Technology]) -> None:
        for market in markets:
            self._add(unit, choice, self._allocator.plan(unit, choice, market))

    def _add(self, unit: Unit, choice: Choice, plan: Plan) -> None:
        options = self._options[unit]
        if not any(c is choice and p.rough_area == plan.rough_area for c, p in options):
            options.append((choice, plan))
            self._overlap.add(unit, choice, plan)
            area = self._allocator.technology.packed(plan.rough_area)
            self._areas[unit] = np.vstack([self._areas[unit], astuple(area)])

    def _offer_mixes(self, blend: Selection, market: Technology) -> None:
        """Layers with some products in DSP blocks, so that the last blocks find a use too."""
        sizes = {u: own @ self._areas[u] @ blend.prices for u, own in blend.shares.items()}
        for unit in sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MIXED_LAYERS]:
            best = np.argsort(blend.regrets[unit] - blend.shares[unit], kind="stable")
            choices = dict.fromkeys(self._options[unit][n][0] for n in best)
            for choice in list(choices)[: _MIXED_CHOICES // min(len(sizes), _MIXED_LAYERS)]:
                for plan in self._allocator.mixed_plans(unit, choice, market):
                    self._add(unit, choice, plan)

    def _solve(self) -> Selection:
        """Again and again, until the solution has no path that is longer than the known ones."""
        for _ in range(_MOST_PATHS):
            found = select(self._overlap, self._areas, self._terms)
            self._weigh(found.shares, latency := self._overlap.trace(found.shares))
            if latency <= found.latency * _CLOSE:
                break
        return found

    @property
    def _terms(self) -> Terms:
        return Terms(self._prices, self._room, self._target, self._worth, self._scale)

    def _weigh(self, shares: Shares, latency: float) -> None:
        price = sum(own @ self._areas[unit] @ self._prices for unit, own in shares.items())
        cycles = max(self._aim.cycles or latency, 1)
        self._worth = min(self._aim.ratio * price / cycles, self._aim.most_worth)
        self._scale = price + self._worth * cycles

    def _correct(self, picks: Picks, result: Fit, margin: np.ndarray) -> None:
        """Count the buffers and converters as they are in `result`, and allow for the rest."""
        plans = {unit: self._options[unit][n][1] for unit, n in picks.items()}
        depths = result.netlist.depths()
        for unit, options in self._options.items():
            windows = zip(depths[unit].rings, windows_of(plans[unit].head), strict=False)
            held = [beats * window.lanes * window.parts for beats, window in windows]
            for n, (_, plan) in enumerate(options):
                rings = zip(held, windows_of(plan.head), strict=False)
                area = plan.rough_area_with(
                    [ceil_div(size, w.lanes * w.parts) for size, w in rings]
                )
                area += self._allocator.converters(unit, plan, plans)
                self._areas[unit][n] = tuple(vars(self._allocator.technology.packed(area)).values())
        counted = sum(self._areas[unit][n] for unit, n in picks.items())
        self._room = np.subtract(astuple(self._limits), astuple(result.area)) + counted - margin
        if self._aim.cycles:
            late = result.netlist.latency - self._aim.cycles
            self._target = self._overlap.trace(whole(picks, self._areas)) - late - max(late, 0) / 2

    def _round(self, blend: Selection, near: Picks | None, slowest: float = _SLOWEST) -> Picks:
        """Plans `near` earlier ones, unless those lead far from what the blend promises."""
        offered = {}
        for unit, own in blend.shares.items():
            # A blend may hide a plan that is far too slow behind one that is far too large.
            cycles = self._cycles(unit)
            slow = cycles > max(slowest * own @ cycles, blend.latency / 20)
            regrets = np.where(slow, np.inf, blend.regrets[unit])
            best = np.argsort(regrets - own, kind="stable")[:_FINALISTS]
            offered[unit] = best[~slow[best]].tolist()
            if near and near[unit] not in offered[unit]:
                offered[unit].append(near[unit])
        rounding = Rounding(self._overlap, self._areas, offered, self._terms)
        ends = [rounding.descend(near, gently=True)] if near else []
        if ends and self._overlap.trace(whole(ends[0][1], self._areas)) < _FAR * blend.latency:
            return ends[0][1]

        def cheapest(unit: Unit, slack: float) -> int:
            cycles, plans = self._cycles(unit), offered[unit]
            most = max(slack * blend.shares[unit] @ cycles, cycles[plans].min())
            prices = self._areas[unit] @ blend.prices
            return min((n for n in plans if cycles[n] <= most), key=prices.__getitem__)

        starts = [tuple((unit, cheapest(unit, slack)) for unit in offered) for slack in _STARTS]
        ends += [rounding.descend(dict(start)) for start in dict.fromkeys(starts)]
        return min(ends, key=lambda end: end[0])[1]

    def _cycles(self, unit: Unit) -> np.ndarray:
        return np.array([choice.cycles for choice, _ in self._options[unit]])


def _vector(prices: Prices) -> np.ndarray:
    return np.array([1, *astuple(prices)], float)
