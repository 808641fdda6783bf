"""Finds pairs of terms that occur more than once, and adds each of them once.

A round counts all pairs with array operations, ranks them, and takes the best few, each after an
exact check against what the round has taken so far.
"""

from collections.abc import Iterator
from itertools import chain
from math import ceil
from typing import NamedTuple

import numpy as np

from hwgen.mapping.unrolled.adders.digits import digit_count, digit_counts
from hwgen.mapping.unrolled.adders.sums import Pair, Sums

# Both penalties are fitted on random matrices.
_RIVAL_PENALTY = 0.1
_SKEW_PENALTY = 0.04
_STILL_GOOD = 0.85  # of the uses that a pair was ranked with
# The share of the digits that a round removes: small steps are better, and slower.
_FINE_STRIDE, _COARSE_STRIDE = 0.02, 0.08
_PAIRS_PER_ROUND = 2_000_000


class _Digits(NamedTuple):
    """Every digit that some shortest form has, sorted by column, node and shift."""

    column: np.ndarray
    node: np.ndarray  # a position in the list of nodes
    weight: np.ndarray
    shift: np.ndarray
    value: np.ndarray


def share_pairs(sums: Sums, capacities: list[int], effort: float) -> None:
    """Share what the outputs have in common, keeping the load of each within its capacity.

    Where there are more pairs than the effort allows, a round deals the nodes into groups and only
    looks within each, so that its time stops growing with the square of the inputs.
    """
    room = list(capacities)
    for load, weights in zip(sums.loads, sums.weights, strict=True):
        for column, weight in weights.items():
            room[column] -= load * digit_count(weight)
    dealer = np.random.RandomState(0)  # unlike default_rng, the same in every NumPy release
    while nodes := [node for node, weights in enumerate(sums.weights) if weights]:
        digits = _open_digits(sums, nodes)
        pairs = int((np.bincount(digits.column) ** 2).sum()) // 2
        crowding = pairs / (effort * _PAIRS_PER_ROUND)
        stride = min(_FINE_STRIDE + _COARSE_STRIDE * crowding, _COARSE_STRIDE)
        groups = max(1, min(ceil(crowding), len(nodes) // 8))
        group_of = (dealer.permutation(len(nodes)) % groups)[digits.node]
        taken = 0
        for group in np.unique(group_of):
            inside = group_of == group
            taken += _round(sums, nodes, _Digits(*(f[inside] for f in digits)), room, stride)
        if taken <= (len(digits.node) * stride / 8 if groups > 1 else 0):
            return


def _round(sums: Sums, nodes: list[int], digits: _Digits, room: list[int], stride: float) -> int:
    """Share the best pairs among these digits, and return the number of their uses."""
    taken = 0
    for pair, expected in _ranked_pairs(sums, nodes, digits, room):
        uses = sums.uses(pair, room)
        if len(uses) >= max(2, _STILL_GOOD * expected if taken else 0):
            sums.share(pair, uses, room)
            taken += len(uses)
            if taken >= stride * len(digits.node):
                break
    return taken


def _open_digits(sums: Sums, nodes: list[int]) -> _Digits:
    rows = [sums.weights[node] for node in nodes]
    column = np.fromiter(chain.from_iterable(rows), np.int64)
    weight = np.fromiter(chain.from_iterable(row.values() for row in rows), np.int64)
    node = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    order = np.argsort(column, kind="stable")
    column, weight, node = column[order], weight[order], node[order]
    shifts = np.arange(int(np.abs(weight).max()).bit_length() + 1).repeat(2)
    values = np.resize([1, -1], len(shifts)) << shifts
    entry, digit = np.nonzero(
        digit_counts(weight[:, None] - values) < digit_counts(weight)[:, None]
    )
    return _Digits(column[entry], node[entry], weight[entry], shifts[digit], values[digit])


def _coexist(digits: _Digits, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether two digits of one weight are in the same shortest form."""
    weight = digits.weight[first]
    rest = weight - digits.value[first] - digits.value[second]
    return digit_counts(rest) + 2 == digit_counts(weight)


def _occurrences(digits: _Digits) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each two digits of a column whose pair recurs, sorted by a number that names the pair."""
    index = np.arange(len(digits.node))
    later = np.searchsorted(digits.column, digits.column, "right") - index - 1
    first = index.repeat(later)
    position = np.arange(len(first))
    second = position - (np.cumsum(later) - later - index - 1).repeat(later)

    distances = 2 * int(digits.shift.max()) + 1
    negative = digits.value < 0
    as_first = 2 * (digits.node * (digits.node.max() + 1) * distances - digits.shift) + negative
    as_second = 2 * (digits.node * distances + digits.shift + distances // 2)
    key = (as_first.repeat(later) + as_second[second]) ^ negative[second]

    # Sorting keys with their positions in the low bits is several times faster than argsort.
    bits = len(key).bit_length()
    packed = np.sort(key << bits | position)
    key = packed >> bits
    same = key[1:] == key[:-1]
    recurs = np.zeros(len(key), bool)
    recurs[1:] = same
    recurs[:-1] |= same
    packed = packed[recurs]
    order = packed & (1 << bits) - 1
    return packed >> bits, first[order], second[order]


def _ranked_pairs(
    sums: Sums, nodes: list[int], digits: _Digits, room: list[int]
) -> Iterator[tuple[Pair, int]]:
    """Recurring pairs, best first, each with about its number of uses."""
    key, first, second = _occurrences(digits)
    if not len(key):
        return
    load = np.array([sums.loads[node] for node in nodes])[digits.node]
    column = digits.column[first]
    usable = np.abs(load[first] - load[second]) <= np.array(room)[column]
    own = np.flatnonzero(digits.node[first] == digits.node[second])
    usable[own] &= _coexist(digits, first[own], second[own])
    opens = np.concatenate([[True], key[1:] != key[:-1]])
    again = 1 + np.flatnonzero(~opens[1:] & (column[1:] == column[:-1]))
    usable[again] &= _coexist(digits, first[again], first[again - 1])
    usable[again] &= _coexist(digits, second[again], second[again - 1])

    starts = np.flatnonzero(opens)
    pair = np.cumsum(opens) - 1
    uses = np.add.reduceat(usable, starts, dtype=np.int64)
    if uses.max() < 2:
        return

    # Taking a digit spoils the other pairs that want it, so pairs with few rivals go first.
    claim = np.maximum(uses - 1, 0)[pair] * usable
    wanted = np.bincount(first, claim, len(load)) + np.bincount(second, claim, len(load))
    wanted = wanted / wanted.mean()
    rivals = np.add.reduceat((wanted[first] + wanted[second]) * usable, starts)

    # Terms that overlap little make a wide sum, which widens every adder after it.
    first, second = first[starts], second[starts]
    top = np.log2([sums.spans[node] + 1.0 for node in nodes])[digits.node] + digits.shift
    skew = np.abs(top[first] - top[second])
    score = uses * (1 - _SKEW_PENALTY * skew) - _RIVAL_PENALTY * rivals
    recurring = np.flatnonzero(uses > 1)
    for best in _best_first(recurring, score[recurring]):
        a, b = first[best], second[best]
        low = np.where(digits.shift[a] <= digits.shift[b], a, b)
        high = a + b - low
        fields = digits.node[low], digits.node[high], digits.value[high] // digits.value[low]
        for left, right, factor, count in np.transpose([*fields, uses[best]]).tolist():
            yield Pair(nodes[left], nodes[right], factor), count


def _best_first(entries: np.ndarray, score: np.ndarray) -> Iterator[np.ndarray]:
    """In batches, each sorted only when it is asked for: most rounds end long before the list."""
    count = 256
    while len(entries):
        is_best = score >= np.partition(score, max(len(score) - count, 0))[-count:].min()
        yield entries[is_best][np.argsort(-score[is_best], kind="stable")]
        entries, score, count = entries[~is_best], score[~is_best], 4 * count
