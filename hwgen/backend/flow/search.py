"""Finds a tree of wires for each net. These loops are too fine for NumPy, so Numba compiles them.

A wire costs its price, which grows with the other nets that want it now or have wanted it. A
connection adds its weight times its delay in nanoseconds. That is PathFinder (McMurchie and
Ebeling, 1995), with an A* search for each connection.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import njit

REACH = 18
"""How many tiles the `outlook` covers in each direction."""

NODE = np.dtype(
    [
        *(("x", "i2"), ("y", "i2"), ("kind", "i2"), ("users", "i2"), ("price", "f4")),
        # The cheapest way here, if `seen` is the number of this search.
        *(("seen", "i4"), ("cost", "f4"), ("before", "i4"), ("switch", "i4")),
        # The cheapest way on to the pin, if `near` is that number.
        *(("near", "i4"), ("rest", "f4"), ("after", "i4"), ("next_switch", "i4")),
        ("entry", "i4"),  # its place in the trees, if that place names it in turn
    ]
)
SWITCH = np.dtype([("delay", "i2"), ("per_reader", "u1"), ("swap", "u1")])
"""Delays are in ps. `swap` is 1 between a LUT's inputs A and B or C and D, and 2 between others."""
EDGE = np.dtype([("node", "i4"), ("switch", "i4"), ("delay", "i2"), ("swap", "i2")])
ENTRY = np.dtype(
    [("node", "i4"), ("parent", "i4"), ("switch", "i4"), ("readers", "i4"), ("delay", "f4")]
)
"""A wire of a tree, which stands after its parent. `delay` counts from the root."""
CONNECTION = np.dtype(
    [("pin", "i4"), ("swap", "i4"), ("weight", "f4"), ("entry", "i4"), ("renew", "i4")]
)
"""`swap` is the most that its LUT allows. It is routed again if it shares a wire, or on `renew`."""
NET = np.dtype([("pin", "i4"), ("first", "i4"), ("last", "i4"), ("root", "i4"), ("end", "i4")])
"""Its connections lie from `first` to before `last`, and its entries from `root` to `end`."""
_WAITING = np.dtype([("bound", "f4"), ("node", "i4"), ("cost", "f4")])

_DELAY_PER_TILE, _PRICE_PER_TILE = 0.05, 0.06
_MOST_WAITING = 1 << 22
_LONGEST_WAY = 4096
_GREED = 1.3  # above 1, a search is quicker but may miss the cheapest way
_NEVER = 1e30


class Graph(NamedTuple):
    """Edges are grouped by node. Those `forward` lead to tracks, and those `backward` from pins."""

    nodes: np.ndarray
    switches: np.ndarray
    first_forward: np.ndarray
    forward: np.ndarray
    first_backward: np.ndarray
    backward: np.ndarray
    outlook: np.ndarray


@njit(cache=True)
def grouped(
    keys: np.ndarray, others: np.ndarray, chosen: np.ndarray, switches: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where the edges of each key begin, and the edges."""
    first = np.zeros(count + 2, np.int32)
    for switch in range(len(keys)):
        first[keys[switch] + 2] += chosen[switch]
    for key in range(count):
        first[key + 2] += first[key + 1]
    edges = np.empty(first[-1], EDGE)
    for switch in range(len(keys)):
        if chosen[switch]:
            edge = edges[first[keys[switch] + 1]]
            edge.node, edge.switch = others[switch], switch
            edge.delay, edge.swap = switches[switch].delay, switches[switch].swap
            first[keys[switch] + 1] += 1
    return first[:-1], edges


@njit(cache=True)
def route_nets(
    graph: Graph,
    nets: np.ndarray,
    connections: np.ndarray,
    old: np.ndarray,
    pressure: float,
    search: int,
) -> tuple[np.ndarray, int]:
    """The new trees, and the number of the last search. Each user of a wire adds `pressure`."""
    nodes, waiting = graph.nodes, np.empty(_MOST_WAITING, _WAITING)
    trees, end = np.empty(len(old) + 4 * len(connections) + _LONGEST_WAY, ENTRY), 0
    moved, way = np.empty(len(old), np.int32), np.empty(_LONGEST_WAY, np.int32)
    for net in nets:
        own = connections[net.first : net.last]
        trees = _with_room(trees, end + net.end - net.root)
        root, end = end, _keep(nodes, net, own, old, moved, trees, end)
        missing = False
        for connection in own:
            missing |= connection.entry < 0
        if missing:
            for entry in range(root, end):
                nodes[trees[entry].node].entry = entry
            for index in np.argsort(-own["weight"]):
                if own[index].entry < 0:
                    search += 1
                    trees = _with_room(trees, end)
                    meeting = _search(
                        graph, trees, root, end, own[index], pressure, search, waiting, way
                    )
                    end = _grow(graph, trees, root, end, own[index], meeting, way)
        for entry in range(root + 1, end):  # a wire gets slower with each switch that reads it
            wire = trees[entry]
            switch, parent = graph.switches[wire.switch], trees[wire.parent]
            wire.delay = parent.delay + (switch.delay + switch.per_reader * parent.readers) / 1000
        net.root, net.end = root, end
    return trees[:end], search


@njit(cache=True)
def _with_room(trees: np.ndarray, used: int) -> np.ndarray:
    if used + _LONGEST_WAY > len(trees):
        return np.concatenate((trees, np.empty(used + _LONGEST_WAY, ENTRY)))
    return trees


@njit(cache=True)
def _keep(
    nodes: np.ndarray,
    net: np.recarray,
    own: np.ndarray,
    old: np.ndarray,
    moved: np.ndarray,
    trees: np.ndarray,
    end: int,
) -> int:
    """Copies the ways of the connections that may stay to the `end` of the `trees`."""
    shared, free, needed = -3, -2, -1
    moved[net.root] = needed
    for entry in range(net.root + 1, net.end):
        wire = old[entry]
        moved[entry] = (
            shared if moved[wire.parent] == shared or nodes[wire.node].users > 1 else free
        )
    for connection in own:
        entry = connection.entry
        if entry < 0 or connection.renew or moved[entry] == shared:
            connection.entry = -1
            continue
        while moved[entry] != needed:
            moved[entry], entry = needed, old[entry].parent
    for entry in range(net.root, net.end):
        if moved[entry] == needed:
            moved[entry], trees[end] = end, old[entry]
            trees[end].readers = 0
            if entry > net.root:
                trees[end].parent = moved[old[entry].parent]
                trees[trees[end].parent].readers += 1
            end += 1
        else:
            nodes[old[entry].node].users -= 1
    for connection in own:
        if connection.entry >= 0:
            connection.entry = moved[connection.entry]
    return end


@njit(cache=True, forceinline=True)
def _in_tree(nodes: np.ndarray, node: int, trees: np.ndarray, root: int, end: int) -> bool:
    entry = nodes[node].entry
    return root <= entry < end and trees[entry].node == node


@njit(cache=True, fastmath=True)
def _search(
    graph: Graph,
    trees: np.ndarray,
    root: int,
    end: int,
    connection: np.recarray,
    pressure: float,
    search: int,
    waiting: np.ndarray,
    way: np.ndarray,
) -> int:
    """The wire at which the cheapest way from the tree meets the one from the pin, or -1."""
    nodes, per_ps = graph.nodes, connection.weight / 1000
    first_backward, backward = graph.first_backward, graph.backward
    first_forward, forward, outlook = graph.first_forward, graph.forward, graph.outlook
    pin = nodes[connection.pin]
    pin.near, pin.rest, way[0], found, x, y = search, 0, connection.pin, 1, pin.x, pin.y
    done = 0
    while done < found:  # back from the pin, as far as the tracks
        node, done = way[done], done + 1
        if _in_tree(nodes, node, trees, root, end):
            continue
        wire = nodes[node]
        rest = wire.rest + wire.price * (1 + pressure * wire.users)
        for edge in backward[first_backward[node] : first_backward[node + 1]]:
            other, total = nodes[edge.node], rest + per_ps * edge.delay
            if edge.swap <= connection.swap and (other.near != search or total < other.rest):
                other.near, other.rest, other.after = search, total, node
                other.next_switch = edge.switch
                if other.kind:
                    x, y = wire.x, wire.y
                elif found < _LONGEST_WAY:
                    way[found], found = edge.node, found + 1
    last_step = _NEVER
    for node in way[:found]:
        for edge in backward[first_backward[node] : first_backward[node + 1]]:
            if nodes[edge.node].kind and nodes[edge.node].near == search:
                last_step = min(last_step, nodes[edge.node].rest)

    best, meeting, count = _NEVER, -1, 0
    for entry in range(root, end):
        node, cost = trees[entry].node, connection.weight * trees[entry].delay
        wire = nodes[node]
        wire.seen, wire.cost = search, -1
        if wire.near == search and cost + wire.rest < best:
            best, meeting = cost + wire.rest, node
        if first_forward[node] < first_forward[node + 1]:
            bound = cost + _GREED * _ahead(outlook, wire, x, y, connection.weight)
            count = _push(waiting, count, bound, node, cost)
    while count and waiting[0].bound + last_step < best:
        node, cost = waiting[0].node, waiting[0].cost
        count = _pop(waiting, count)
        if cost > nodes[node].cost >= 0:
            continue
        for edge in forward[first_forward[node] : first_forward[node + 1]]:
            wire = nodes[edge.node]
            total = np.float32(
                cost + per_ps * edge.delay + wire.price * (1 + pressure * wire.users)
            )
            if wire.seen != search or total < wire.cost:
                wire.seen, wire.cost, wire.before, wire.switch = search, total, node, edge.switch
                if wire.near == search and total + wire.rest < best:
                    best, meeting = total + wire.rest, edge.node
                bound = total + _GREED * _ahead(outlook, wire, x, y, connection.weight)
                if bound + last_step < best and count < _MOST_WAITING:
                    count = _push(waiting, count, bound, edge.node, total)
    return meeting


@njit(cache=True, forceinline=True)
def _ahead(outlook: np.ndarray, wire: np.recarray, x: int, y: int, weight: float) -> float:
    across, down = min(max(wire.x - x, -REACH), REACH), min(max(wire.y - y, -REACH), REACH)
    beyond = abs(wire.x - x - across) + abs(wire.y - y - down)
    delay = outlook[wire.kind, across + REACH, down + REACH, 0] + _DELAY_PER_TILE * beyond
    price = outlook[wire.kind, across + REACH, down + REACH, 1] + _PRICE_PER_TILE * beyond
    return weight * delay + price


@njit(cache=True)
def _grow(
    graph: Graph,
    trees: np.ndarray,
    root: int,
    end: int,
    connection: np.recarray,
    meeting: int,
    way: np.ndarray,
) -> int:
    """Adds the way through `meeting`. Without one, the connection stays without an entry."""
    if meeting < 0:
        return end
    nodes, node = graph.nodes, meeting
    while node != connection.pin:
        after = nodes[nodes[node].after]
        after.before, after.switch, node = node, nodes[node].next_switch, nodes[node].after
    length = 0
    while not _in_tree(nodes, node, trees, root, end):
        way[length], length, node = node, length + 1, nodes[node].before
    for node in way[:length][::-1]:
        wire, entry = nodes[node], trees[end]
        parent = nodes[wire.before].entry
        entry.node, entry.parent, entry.switch, entry.readers = node, parent, wire.switch, 0
        entry.delay = trees[parent].delay + graph.switches[wire.switch].delay / 1000
        trees[parent].readers += 1
        wire.users += 1
        wire.entry, end = end, end + 1
    connection.entry = nodes[connection.pin].entry
    return end


@njit(cache=True, forceinline=True)
def _push(heap: np.ndarray, count: int, bound: Any, node: int, cost: Any) -> int:
    at = count
    while at and heap[(at - 1) >> 1].bound > bound:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at].bound, heap[at].node, heap[at].cost = bound, node, cost
    return count + 1


@njit(cache=True, forceinline=True)
def _pop(heap: np.ndarray, count: int) -> int:
    at, child, last = 0, 1, count - 1
    while child < last:
        child += int(heap[child + 1].bound < heap[child].bound)
        if heap[child].bound >= heap[last].bound:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = heap[last]
    return last
