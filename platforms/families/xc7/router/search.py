"""The router's inner loop: one pass of PathFinder, with an A* search for each connection."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from intesn.numeric import Floats, Integers
from intesn.platforms.families.xc7.readback.device import NO_INDEX
from intesn.platforms.families.xc7.router.graph import RoutingGraph

MAX_PATH_NODES, MAX_BRANCH_DEPTH = 80, 32  # Counted in nodes from the source.
BLOCKED = 1 << 14  # The occupancy of a node that the clock uses.
# The A* heuristic's delay per column and per row. It is slightly high, to shorten the search.
COLUMN_NS, ROW_NS, LAST_HOP_NS = 0.024, 0.036, 0.12
MAX_DETOUR_NS = 0.6  # A route may be this much further from its sink than its source is.
HOLD_DETOUR_GAIN = 2.0  # Above 1, so that a route with a hold deficit gains by growing longer.
SEED_WINDOW_NS = 0.8  # A branch starts within this cost of the best node of its net's tree.
MAX_EXPANSIONS = 1 << 20
MAX_HOLD_EXPANSIONS = 1 << 15

# The search state of one node is one record, so that a visit touches one cache line.
NODE_STATE = np.dtype(
    [
        ("occupancy", "i4"),
        ("history", "f4"),
        ("tree", "i4"),  # tree, visited and goal hold the ID of the last search that set them.
        ("visited", "i4"),
        ("goal", "i4"),
        ("cost", "f4"),
        ("delay", "f4"),
        ("delay_to_goal", "f4"),
        ("cost_to_goal", "f4"),
        ("depth", "i4"),
        ("parent", "i4"),
        ("tile", "i4"),
        ("pip", "i4"),
    ],
    align=True,
)
QUEUE_ENTRY = np.dtype([("priority", "f4"), ("cost", "f4"), ("node", "i4")], align=True)

compiled = njit(cache=True, nogil=True, _nrt=False, error_model="numpy")
inlined = njit(cache=True, nogil=True, _nrt=False, error_model="numpy", forceinline=True)


class Connections(NamedTuple):
    """Source-to-sink connections. Those of a net start at index ``first[net]``.

    Attributes:
        goals, goal_delays: The acceptable sink pins, padded with ``NO_INDEX``, and their delays.
        paths: The node, tile and pip of each hop, from the sink back to the source.
        lengths: The number of nodes in each path.
        criticality: The weight of delay against congestion, from 0 to nearly 1.
        min_delay: The delay that the hold constraint requires.
    """

    first: Integers
    source: Integers
    goals: Integers
    goal_delays: Floats
    paths: Integers
    lengths: Integers
    criticality: Floats
    min_delay: Floats


class Scratch(NamedTuple):
    """Search memory. ``counter`` gives each search an ID, so node marks never need clearing."""

    nodes: np.ndarray
    queue: np.ndarray
    tree: Integers
    counter: Integers

    @classmethod
    def allocate(cls, node_count: int) -> "Scratch":
        nodes, queue = np.zeros(node_count, NODE_STATE), np.zeros(MAX_EXPANSIONS, QUEUE_ENTRY)
        return cls(nodes, queue, np.zeros(node_count, np.int32), np.zeros(1, np.int32))


@inlined
def _push_heap(queue: np.ndarray, size: int, priority: float, cost: float, node: int) -> int:
    index = size
    while index and queue[(index - 1) // 2].priority > priority:
        queue[index] = queue[(index - 1) // 2]
        index = (index - 1) // 2
    queue[index].priority, queue[index].cost, queue[index].node = priority, cost, node
    return size + 1


@inlined
def _pop_heap(queue: np.ndarray, size: int) -> int:
    last, index = size - 1, 0
    while 2 * index + 1 < last:
        child = 2 * index + 1
        if child + 1 < last and queue[child + 1].priority < queue[child].priority:
            child += 1
        if queue[last].priority <= queue[child].priority:
            break
        queue[index] = queue[child]
        index = child
    queue[index] = queue[last]
    return last


@inlined
def _compute_hop_delay(graph: RoutingGraph, pip: int, node: int) -> float:
    load, wire_delay = graph.node_delays[node, 0], graph.node_delays[node, 1]
    return float(graph.pip_delays[pip, 0] + graph.pip_delays[pip, 1] * load + wire_delay)


@inlined
def _estimate_delay(graph: RoutingGraph, node: int, column: int, row: int) -> float:
    dx = max(graph.box[node, 0] - column, column - graph.box[node, 1], 0)
    dy = max(graph.box[node, 2] - row, row - graph.box[node, 3], 0)
    return float(COLUMN_NS * dx + ROW_NS * dy + LAST_HOP_NS * (1 + (dx + dy > 0)))


@inlined
def _compute_congestion(state: Any, criticality: float, penalty: float) -> float:
    return (1 - criticality) * float(
        state.history + penalty * state.occupancy * (1 + state.history)
    )


@inlined
def _mark_goals(
    graph: RoutingGraph, links: Connections, scratch: Scratch, link: int, penalty: float
) -> tuple[int, float, float]:
    """Mark the nodes between the switch box and each goal pin.

    Returns a node of that switch box, and the maximum delay and minimum cost from it to a goal.
    """
    entry_node, max_delay, min_cost, criticality = NO_INDEX, 0.0, np.inf, links.criticality[link]
    for k in range(links.goals.shape[1]):
        node, delay = links.goals[link, k], links.goal_delays[link, k]
        cost = criticality * delay if node != NO_INDEX else np.inf
        while node != NO_INDEX:
            state = scratch.nodes[node]
            state.goal, state.delay_to_goal, state.cost_to_goal = scratch.counter[0], delay, cost
            entry_node, max_delay = node, max(max_delay, delay)
            cost += _compute_congestion(state, criticality, penalty)
            node, delay = graph.feeder[node], delay + graph.feeder_delay[node]
        min_cost = min(min_cost, cost)
    return entry_node, max_delay, min_cost


@inlined
def _initialise_queue(
    graph: RoutingGraph,
    scratch: Scratch,
    tree_size: int,
    criticality: float,
    min_delay: float,
    column: int,
    row: int,
    penalty: float,
) -> int:
    """Queue the nodes of the net's tree that are good branch points. Return the queue size."""
    search, best, size = scratch.counter[0], np.inf, 0
    for is_second_pass in range(2):
        for k in range(tree_size):
            node = scratch.tree[k]
            state = scratch.nodes[node]
            cost = criticality * state.delay
            total = cost + _estimate_delay(graph, node, column, row)
            if state.goal == search:
                is_candidate = state.delay + state.delay_to_goal >= min_delay
            elif graph.reaches_switch_box[node] and state.depth < MAX_BRANCH_DEPTH:
                best = min(best, total)
                is_candidate = total <= best + SEED_WINDOW_NS + penalty
            else:
                is_candidate = False
            if is_second_pass and (is_candidate or k == 0):
                state.visited, state.cost = search, cost
                size = _push_heap(scratch.queue, size, total, cost, node)
    return size


@compiled
def _search_path(
    graph: RoutingGraph,
    links: Connections,
    scratch: Scratch,
    link: int,
    tree: int,
    tree_size: int,
    min_delay: float,
    penalty: float,
) -> int:
    """Return the goal pin that was reached, whose parents lead to the tree, or ``NO_INDEX``."""
    nodes, queue = scratch.nodes, scratch.queue
    scratch.counter[0] += 1
    search, criticality = scratch.counter[0], links.criticality[link]
    entry_node, stub_delay, goal_cost = _mark_goals(graph, links, scratch, link, penalty)
    column, row = graph.box[entry_node, 0], graph.box[entry_node, 2]

    size = _initialise_queue(
        graph, scratch, tree_size, criticality, min_delay, column, row, penalty
    )
    max_estimate = _estimate_delay(graph, scratch.tree[0], column, row) + MAX_DETOUR_NS + min_delay
    for _ in range(MAX_HOLD_EXPANSIONS if min_delay > 0 else MAX_EXPANSIONS):
        if not size:
            break
        node, cost = queue[0].node, queue[0].cost
        size, current = _pop_heap(queue, size), nodes[node]
        if cost > current.cost:
            continue
        if current.goal == search:
            for k in range(links.goals.shape[1]):
                if links.goals[link, k] == node:
                    return int(node)
        for exit_index in range(graph.first_exit[node], graph.first_exit[node + 1]):
            for entry in range(graph.exits[exit_index, 2], graph.exits[exit_index, 3]):
                next_node = graph.wire_nodes[graph.exits[exit_index, 1] + graph.pips[entry, 1]]
                if not graph.reaches_switch_box[next_node] and nodes[next_node].goal != search:
                    continue
                successor, pip = nodes[next_node], graph.pips[entry, 0]
                if successor.tree == tree or successor.occupancy >= BLOCKED or size == len(queue):
                    continue
                step = _compute_hop_delay(graph, pip, next_node)
                if successor.goal == search:
                    remaining = successor.cost_to_goal - goal_cost
                    hold_deficit = min_delay - current.delay - step - successor.delay_to_goal
                    if hold_deficit > 0 and current.goal != search:
                        continue
                else:
                    remaining = _estimate_delay(graph, next_node, column, row)
                    hold_deficit = min_delay - current.delay - step - remaining - stub_delay
                    if remaining > max_estimate:
                        continue
                total = np.float32(
                    cost + step + _compute_congestion(successor, criticality, penalty)
                )
                if successor.visited != search or (total < successor.cost and hold_deficit <= 0):
                    successor.visited, successor.cost, successor.delay = (
                        search,
                        total,
                        current.delay + step,
                    )
                    successor.parent, successor.tile, successor.pip = (
                        node,
                        graph.exits[exit_index, 0],
                        pip,
                    )
                    size = _push_heap(
                        queue,
                        size,
                        total + remaining + HOLD_DETOUR_GAIN * max(hold_deficit, 0),
                        total,
                        next_node,
                    )
    return NO_INDEX


@inlined
def _add_to_tree(
    graph: RoutingGraph, links: Connections, scratch: Scratch, link: int, tree: int, size: int
) -> int:
    parent = NO_INDEX
    for k in range(links.lengths[link] - 1, -1, -1):
        node = links.paths[link, k, 0]
        state = scratch.nodes[node]
        if state.tree != tree:
            state.tree, state.parent, state.depth = (tree, parent, links.lengths[link] - 1 - k)
            state.tile, state.pip = links.paths[link, k, 1], links.paths[link, k, 2]
            state.delay = scratch.nodes[parent].delay + _compute_hop_delay(graph, state.pip, node)
            scratch.tree[size] = node
            size += 1
        parent = node
    return size


@inlined
def _update_occupancy(links: Connections, scratch: Scratch, net: int, change: int) -> None:
    scratch.counter[0] += 1
    for link in range(links.first[net], links.first[net + 1]):
        for k in range(links.lengths[link]):
            state = scratch.nodes[links.paths[link, k, 0]]
            if state.visited != scratch.counter[0]:
                state.visited = scratch.counter[0]
                state.occupancy += change


@compiled
def route_pass(
    graph: RoutingGraph,
    links: Connections,
    scratch: Scratch,
    nets: Integers,
    link_order: Integers,
    reroute: Integers,
    penalty: float,
) -> bool:
    """Route each connection that is marked in ``reroute`` or shares a node with another net.

    ``link_order`` lists each net's connections in routing order. Returns False if a connection has
    no route.
    """
    nodes = scratch.nodes
    for net in nets:
        net_links, needs_routing = range(links.first[net], links.first[net + 1]), False
        for link in net_links:
            for k in range(links.lengths[link]):
                reroute[link] |= nodes[links.paths[link, k, 0]].occupancy > 1
            needs_routing |= reroute[link]
        if not needs_routing:
            continue
        _update_occupancy(links, scratch, net, -1)
        scratch.counter[0] += 1
        tree, size, root = scratch.counter[0], 1, nodes[links.source[net]]
        root.tree, root.parent, root.pip = tree, NO_INDEX, NO_INDEX
        root.depth, root.delay = 0, 0
        scratch.tree[0] = links.source[net]
        for link in net_links:
            if not reroute[link]:
                size = _add_to_tree(graph, links, scratch, link, tree, size)
        for rank in net_links:
            link = link_order[rank]
            if not reroute[link]:
                continue
            node, min_delay = NO_INDEX, links.min_delay[link]
            for attempt in range(2):
                if node == NO_INDEX:
                    required = min_delay * (1 - attempt)
                    node = _search_path(graph, links, scratch, link, tree, size, required, penalty)
            length = 0
            while node != NO_INDEX and length < MAX_PATH_NODES:
                step, state = links.paths[link, length], nodes[node]
                step[0], step[1], step[2] = node, state.tile, state.pip
                node, length = state.parent, length + 1
            if node != NO_INDEX or not length:
                return False
            links.lengths[link] = length
            size = _add_to_tree(graph, links, scratch, link, tree, size)
        _update_occupancy(links, scratch, net, 1)
    return True
