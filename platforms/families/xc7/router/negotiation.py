"""Timing-driven negotiated-congestion routing: critical connections get the fast wires."""

from typing import NamedTuple

import numpy as np

from intesn.numeric import Floats, Integers
from intesn.platforms.families.xc7.fasm import Features
from intesn.platforms.families.xc7.readback.cells import RoutedDesign
from intesn.platforms.families.xc7.readback.device import FAST_MIN, SLOW_MAX, SLOW_MIN, Device
from intesn.platforms.families.xc7.readback.routes import Forest
from intesn.platforms.families.xc7.readback.timer import HOLD, SETUP, Timer
from intesn.platforms.families.xc7.router.connections import RoutingJob, build_forest
from intesn.platforms.families.xc7.router.graph import build_routing_graph
from intesn.platforms.families.xc7.router.search import BLOCKED, Scratch, route_pass
from intesn.platforms.families.xc7.router.site_wiring import Wire, configure_site_muxes
from intesn.platforms.flow.process import PollCallback, ToolError

# Routing continues until the slacks reach these margins, which exceed the timer's error.
SETUP_MARGIN_NS, HOLD_MARGIN_NS = 0.5, 0.06
# The slow-corner delay that a route must gain for 1 ns of hold slack at each corner.
HOLD_COST = {FAST_MIN: 3.0, SLOW_MIN: 1.25}
MAX_ROUNDS, MAX_STALE_ROUNDS = 8, 2
# Per round. After TIMING_PASSES, only congested connections are rerouted.
MAX_PASSES, TIMING_PASSES = 60, 8
INITIAL_PENALTY, PENALTY_GROWTH, HISTORY_STEP = 0.1, 1.35, 0.1  # In ns.
# A pass aims this far above the worst slack, and reroutes connections within twice that.
SLACK_STEP_NS = 0.3
# A weight trades a connection's delay against congestion. It is BASE_WEIGHT at the target slack,
# and falls by a factor of e for each WEIGHT_DECAY_NS of additional slack.
BASE_WEIGHT, WEIGHT_DECAY_NS = 2.0, 0.5
# Each pass multiplies a weight by exp(lateness * GROWTH_PER_NS), but at least exp(-MAX_DECAY).
GROWTH_PER_NS, MAX_DECAY, MAX_WEIGHT = 2.0, 0.05, 200.0


class UnroutableError(ToolError):
    """The placement is too congested to route."""


class Routing(NamedTuple):
    """A routing and its worst slacks. ``choices`` is the goal that each connection reached."""

    forest: Forest
    choices: Integers
    setup: float
    hold: float

    def compute_score(self) -> tuple[float, float]:
        """Return a sort key. Hold ranks first, since a slower clock cannot fix a hold violation."""
        return min(self.hold, 0), min(self.setup, SETUP_MARGIN_NS) + min(self.hold, HOLD_MARGIN_NS)


class Negotiation:
    """PathFinder: nets may share a node at a penalty, which rises until no node is shared."""

    def __init__(
        self, design: RoutedDesign, job: RoutingJob, period: float, *watches: PollCallback
    ) -> None:
        self._job, self._period, self._watches = job, period, watches
        self._graph, self._timer = build_routing_graph(design.device), Timer(design)
        self._links, self._scratch = job.links, Scratch.allocate(design.device.node_count)
        self._scratch.nodes["occupancy"][job.reserved_nodes] = BLOCKED
        link_index = {pin: index for index, pin in enumerate(design.links)}
        self._link_indices = np.array([link_index[pin] for pin in job.pins[: job.timed_count]])
        self._arcs = self._timer.link_arcs[self._link_indices]
        self._net = np.repeat(np.arange(len(self._links.source)), np.diff(self._links.first))
        self._weights = np.zeros(len(self._net))
        self._update_weights()

    def _update_weights(self) -> tuple[float, float]:
        """Update criticalities and minimum delays. Return the worst setup and hold slacks."""
        slacks, links = self._timer.compute_slacks(self._period), self._links
        setup, hold = (float(slacks.ends[:, corners].min()) for corners in (SETUP, HOLD))
        link_slacks, delays = np.full((len(links.lengths), 4), np.inf), np.zeros(len(links.lengths))
        link_slacks[: self._job.timed_count] = slacks.links[self._link_indices]
        delays[: self._job.timed_count] = self._timer.delays[self._arcs, SLOW_MAX]
        self._setup, self._hold = link_slacks[:, SLOW_MAX], link_slacks[:, HOLD].min(axis=1)
        lateness = min(setup + SLACK_STEP_NS, SETUP_MARGIN_NS) - self._setup
        # A weight accumulates while its connection is late, so that contention for a wire settles.
        self._weights *= np.exp(np.clip(lateness * GROWTH_PER_NS, -MAX_DECAY, 1))
        floor = BASE_WEIGHT * np.exp(np.minimum(lateness, 0) / WEIGHT_DECAY_NS)
        self._weights = np.clip(self._weights, floor, MAX_WEIGHT)
        links.criticality[:] = self._weights / (1 + self._weights)
        deficits = [
            (HOLD_MARGIN_NS - link_slacks[:, corner]) * cost for corner, cost in HOLD_COST.items()
        ]
        extra_delay: Floats = np.minimum(np.max(deficits, axis=0), np.maximum(self._setup, 0.1))
        links.min_delay[:] = np.maximum(delays + extra_delay, 0)
        return setup, hold

    def _run_pass(self, reroute: Integers, penalty: float) -> tuple[Routing, int]:
        """Reroute once. Return the routing and the number of shared nodes."""
        for watch in self._watches:
            watch()
        links, nodes = self._links, self._scratch.nodes
        link_order = np.lexsort((-links.criticality, self._net))
        # The least critical nets are routed first, so that they move off contested nodes.
        nets = links.criticality[link_order[links.first[:-1]]].argsort(kind="stable")
        reroute = reroute | (links.lengths == 0)
        if not route_pass(self._graph, links, self._scratch, nets, link_order, reroute, penalty):
            raise UnroutableError("a connection has no route that avoids the clock")
        forest, sinks = build_forest(links)
        choices = (links.goals == forest.node[sinks, None]).argmax(axis=1)
        delays = self._timer.compute_route_delays(forest)[sinks]
        delays += self._job.goal_delays[np.arange(len(sinks)), choices]
        self._timer.delays[self._arcs] = delays[: self._job.timed_count]
        shared = np.unique(forest.node[nodes["occupancy"][forest.node] > 1])
        nodes["history"][shared] += HISTORY_STEP
        return Routing(forest, choices, *self._update_weights()), len(shared)

    def run_round(self) -> Routing | None:
        """Reroute violating connections until no node is shared. Return None on failure."""
        penalty, worst_slack = INITIAL_PENALTY, self._setup.min()
        for pass_index in range(MAX_PASSES):
            late = self._setup < min(SETUP_MARGIN_NS, worst_slack + 2 * SLACK_STEP_NS)
            violating = late | (self._hold < HOLD_MARGIN_NS)
            routing, shared_count = self._run_pass(
                violating & (pass_index < TIMING_PASSES), penalty
            )
            if not shared_count and pass_index:
                return routing
            penalty, worst_slack = penalty * PENALTY_GROWTH, routing.setup
        return None


def route_design(
    device: Device, features: Features, wires: list[Wire], clock_mhz: float, *watches: PollCallback
) -> None:
    """Route ``wires`` and add them to ``features``, with the best timing that was reached."""
    unrouted = configure_site_muxes(device, features, wires)
    design = RoutedDesign(device, features, unrouted)
    job = RoutingJob(design, unrouted, build_routing_graph(device))
    negotiation = Negotiation(design, job, 1e3 / clock_mhz, *watches)
    best, stale_rounds = None, 0
    for _ in range(MAX_ROUNDS):
        routing, stale_rounds = negotiation.run_round(), stale_rounds + 1
        if routing and not (best and routing.compute_score() <= best.compute_score()):
            best, stale_rounds = routing, 0
        if stale_rounds == MAX_STALE_ROUNDS or (
            best and best.compute_score()[1] >= SETUP_MARGIN_NS + HOLD_MARGIN_NS
        ):
            break
    if not best:
        raise UnroutableError("the placement is too congested to route")
    job.write_features(features, best.forest, best.choices)
