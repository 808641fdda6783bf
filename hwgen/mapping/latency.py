"""Foldings for a short latency: multipliers go where a lone frame spends its time.

Balancing gives every layer the same interval, but a frame also waits for each layer to fill. That
wait is most of the work of a dense layer or of a small feature map, so those get more.
"""

from collections.abc import Callable
from dataclasses import dataclass

from hwgen.mapping.allocation import Allocator, Chosen
from hwgen.mapping.plan import Choice, Unit

_FASTER = (0.92, 0.75, 0.5, 0.25)
_SLOWER = (8, 3, 1.6, 1.25, 1.1, 1)


@dataclass(frozen=True)
class _Move:
    choice: Choice
    speedup: float
    price: float


class LatencySearch:
    """Changes `chosen` in steps, each time to a state that `allowed` accepts.

    Where multipliers are what runs out, each is charged a `premium` on top of its area.
    """

    def __init__(
        self,
        allocator: Allocator,
        chosen: Chosen,
        allowed: Callable[[Chosen], bool] = lambda chosen: True,
        premium: float = 0,
    ) -> None:
        self._premium = premium
        self._allocator, self._allowed = allocator, allowed
        self._moves: dict[tuple[Unit, Choice], list[_Move]] = {}
        self.chosen = chosen
        self.latency = self._latency(chosen)

    @property
    def price(self) -> float:
        return sum(self._price(unit, choice, self.chosen) for unit, choice in self.chosen.items())

    def shorten(self, target: int) -> None:
        """Speed up the layer that saves the most critical cycles for its price, again and again.

        Where two paths are critical, a step can gain nothing until the next one is taken.
        """
        chosen = self.chosen
        while self.latency > target:
            critical = self._allocator.connect(self._allocator.plans(chosen)).critical_cycles()
            offers = [
                (cycles * move.speedup / max(move.price, 1), unit, move.choice)
                for unit, cycles in critical.items()
                if cycles
                for move in self._faster(unit, chosen)
            ]
            offers.sort(key=lambda offer: -offer[0])
            trials = ((unit, chosen | {unit: choice}) for _, unit, choice in offers)
            unit, faster = next((t for t in trials if self._allowed(t[1])), (None, chosen))
            if unit is None:
                return
            latency, chosen = self._best_order(unit, faster)
            if latency < self.latency:
                self.chosen, self.latency = chosen, latency

    def economize(self, target: int) -> None:
        """Give each layer, the dearest first, a cheaper folding if the target still holds."""

        def price(unit: Unit) -> float:
            return self._price(unit, self.chosen[unit], self.chosen)

        for unit in sorted(self.chosen, key=price, reverse=True):
            cycles = self.chosen[unit].cycles
            limits = [cycles + target - self.latency, *(int(cycles * n) for n in _SLOWER)]
            for choice in self._options(unit, [min(n, target) for n in limits], self.chosen):
                trial = self.chosen | {unit: choice}
                cheaper = self._price(unit, choice, trial) < price(unit)
                if cheaper and self._allowed(trial) and (latency := self._latency(trial)) <= target:
                    self.chosen, self.latency = trial, latency
                    break

    def _faster(self, unit: Unit, chosen: Chosen) -> list[_Move]:
        now = chosen[unit]
        if (unit, now) not in self._moves:
            limits = [now.cycles - 1, *(int(now.cycles * factor) for factor in _FASTER)]
            self._moves[unit, now] = [
                _Move(
                    choice,
                    1 - choice.cycles / now.cycles,
                    self._price(unit, choice, chosen) - self._price(unit, now, chosen),
                )
                for choice in self._options(unit, limits, chosen)
            ]
        return self._moves[unit, now]

    def _options(self, unit: Unit, limits: list[int], chosen: Chosen) -> list[Choice]:
        """Good foldings for each limit on the cycles, the cheapest first."""
        finders = self._allocator.cheapest, self._allocator.leanest
        found = dict.fromkeys(find(unit, limit, chosen) for limit in limits for find in finders)
        return sorted(filter(None, found), key=lambda choice: self._price(unit, choice, chosen))

    def _price(self, unit: Unit, choice: Choice, chosen: Chosen) -> float:
        return self._allocator.price(unit, choice, chosen) + self._premium * choice.multipliers

    def _best_order(self, unit: Unit, chosen: Chosen) -> tuple[int, Chosen]:
        """Cycles do not show how well a layer overlaps its neighbours, so each order is timed."""
        now, trials = chosen[unit], [chosen]
        for order in self._allocator.orders(unit):
            if order != now.order:
                other = self._allocator.cheapest(unit, now.cycles, chosen, order=order)
                if (
                    other
                    and other.lanes <= now.lanes * 1.25
                    and self._allowed(chosen | {unit: other})
                ):
                    trials.append(chosen | {unit: other})
        return min(((self._latency(trial), trial) for trial in trials), key=lambda timed: timed[0])

    def _latency(self, chosen: Chosen) -> int:
        return self._allocator.connect(self._allocator.plans(chosen)).latency
