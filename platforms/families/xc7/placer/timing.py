"""The connections of a packed netlist, and their timing-driven placement weights.

The delays, in ns, are rounded values from the timer. They guide the placer and not the sign-off.
"""

from collections.abc import Iterator

import numpy as np

from intesn.numeric import Floats, Integers
from intesn.platforms.flow.netlist import Netlist, iter_pins

LUT, FF, CARRY, BLOCK_RAM = "SLICE_LUTX", "SLICE_FFX", "CARRY4", "RAMB18E1_RAMB18E1"
PROCESSOR = "PS7_PS7"
OUTPUT_DELAYS = {FF: 0.48, BLOCK_RAM: 2.9, PROCESSOR: 1.65}
INPUT_DELAYS = {FF: 0.05, BLOCK_RAM: 0.65, PROCESSOR: 0.85, LUT: 0.2, CARRY: 0.53}
PORT_DELAYS = {"CE": 0.3, "SR": 0.55, "CIN": 0.115}
SUM_DELAY = 0.2  # From a carry to its sum bit.
OUTPUT_MUX_DELAY = 0.2  # A sum or a 5LUT output leaves its slice through a multiplexer.
WIRE_BASE_DELAY, DELAY_PER_TILE, FAN_OUT_DELAY = 0.4, 0.055, 0.06
TYPICAL_LENGTH = 3
CRITICALITY_DECAY_NS = 0.25  # An input this much earlier than the latest gets 1/e of the weight.
# PATH_WEIGHT is the extra weight of a path at the 99th percentile of delay. It falls by a factor
# of e for each WEIGHT_DECAY_NS by which a path is shorter.
PATH_WEIGHT, WEIGHT_DECAY_NS, MAX_WEIGHT = 8.0, 0.35, 40.0
# Moving-average factors. Without them a path would lose its weight as soon as it is short.
DELAY_SMOOTHING, WEIGHT_SMOOTHING = 0.1, 0.2


def _iter_pins(netlist: Netlist, direction: str) -> Iterator[tuple[int, str, str, str]]:
    """Yield the net, cell, cell type and port of each pin. Each processor pin counts as a cell."""
    for name, cell in netlist.cells.items():
        if (kind := cell["type"]) in INPUT_DELAYS:
            for port, _, net in iter_pins(cell, direction):
                yield net, port if kind == PROCESSOR else name, kind, port


def _compute_prefix_delays(
    delays: Floats, source: Integers, sink: Integers, starts_path: Integers
) -> Floats:
    """Return the longest delay from the start of any path to the source of each connection."""
    arrival, prefix = np.zeros(max(source.max(), sink.max()) + 1), np.zeros(len(delays))
    while True:
        np.maximum.at(arrival, sink, prefix + delays)
        prefix, previous = np.where(starts_path, 0, arrival[source]), prefix
        if np.array_equal(prefix, previous):
            return prefix


class Connections:
    """The connections from a cell output to one cell input, excluding clocks and constants.

    Attributes:
        source, sink: Indices into ``cells``.
        fan_out: The number of connections in each connection's net.
        starts_path, ends_path: Whether the source, or the sink, is a register.
    """

    def __init__(self, netlist: Netlist) -> None:
        drivers = {pin[0]: pin[1:] for pin in _iter_pins(netlist, "output")}
        rows = [
            (*drivers[pin[0]], *pin) for pin in _iter_pins(netlist, "input") if pin[0] in drivers
        ]
        sources, source_types, outputs, nets, sinks, sink_types, ports = zip(*rows, strict=True)
        self.cells = sorted({*sources, *sinks})
        cell_index = {cell: index for index, cell in enumerate(self.cells)}
        self.source = np.array([cell_index[cell] for cell in sources])
        self.sink = np.array([cell_index[cell] for cell in sinks])
        self.fan_out = np.bincount(nets)[list(nets)]
        self.starts_path = np.array([kind in OUTPUT_DELAYS for kind in source_types])
        self.ends_path = np.array([kind in OUTPUT_DELAYS for kind in sink_types])
        self._from_lut = np.array(source_types) == LUT
        self._to_carry = np.array(sink_types) == CARRY
        self._to_data = np.array(ports) == "D"
        is_sum = (np.array(source_types) == CARRY) & np.char.startswith(outputs, "O")
        input_delays = map(PORT_DELAYS.get, ports, map(INPUT_DELAYS.get, sink_types))
        self._cell_delays = (
            SUM_DELAY * is_sum
            + list(input_delays)
            + [OUTPUT_DELAYS.get(k, 0) for k in source_types]
        )
        self._base_delays = WIRE_BASE_DELAY + FAN_OUT_DELAY * np.log2(self.fan_out)
        self._base_delays += OUTPUT_MUX_DELAY * is_sum

    def estimate_delays(self, lengths: Floats, is_routed: Integers, is_lut5: Integers) -> Floats:
        """Return each connection's delay. Wire delay applies only where ``is_routed`` is set."""
        wires = self._base_delays + DELAY_PER_TILE * lengths + OUTPUT_MUX_DELAY * is_lut5
        delays: Floats = self._cell_delays + is_routed * wires
        return delays

    def compute_arrivals(self, delays: Floats) -> Floats:
        """Return the longest delay from a register to the sink of each connection."""
        return _compute_prefix_delays(delays, self.source, self.sink, self.starts_path) + delays

    def estimate_slacks(self, period: float) -> dict[str, float]:
        """Return the slack through each cell before placement, as if every LUT were shared."""
        is_internal = self._to_carry | self._to_data & ~self.starts_path & (self.fan_out == 1)
        delays = self.estimate_delays(
            TYPICAL_LENGTH * np.sqrt(self.fan_out), ~is_internal, self._from_lut
        )
        suffix_delays = _compute_prefix_delays(delays, self.sink, self.source, self.ends_path)
        longest = np.zeros(len(self.cells))
        np.maximum.at(longest, self.sink, self.compute_arrivals(delays) + suffix_delays)
        return dict(zip(self.cells, period - longest, strict=True))

    def propagate_weights(self, arrivals: Floats, path_weights: Floats) -> Floats:
        """Propagate the weights of the path ends backwards along the latest-arriving inputs."""
        latest = np.zeros(len(self.cells))
        np.maximum.at(latest, self.sink, arrivals)
        fraction = np.exp((arrivals - latest[self.sink]) / CRITICALITY_DECAY_NS) * ~self.ends_path
        fraction /= np.maximum(np.bincount(self.sink, fraction)[self.sink], 1) ** 0.5
        total, frontier = np.zeros(len(arrivals)), np.zeros(len(arrivals))
        frontier[self.ends_path] = path_weights
        while frontier.any():
            total += frontier
            cell_weights = np.bincount(self.source, frontier * ~self.starts_path, len(self.cells))
            frontier = fraction * cell_weights[self.sink]
        return total


class TimingWeights:
    """The cost per tile of each connection, updated as placement proceeds.

    Args:
        is_external: Whether the connection's ends are in different groups.
        is_lut5: Whether the connection's source is the second function of a LUT.
    """

    def __init__(
        self, connections: Connections, period: float, is_external: Integers, is_lut5: Integers
    ) -> None:
        self._connections, self._period = connections, period
        self._is_routed, self._is_lut5 = is_external | connections.starts_path, is_lut5
        self._base_weights = connections.fan_out**-0.5  # The branches of a net share wire.
        self._timing_weights, self._path_delays = (
            np.zeros(len(is_external)),
            np.zeros(connections.ends_path.sum()),
        )

    def update_weights(self, lengths: Floats) -> Floats:
        """Return the weights for ``lengths``. Only the slowest paths get much extra weight."""
        connections = self._connections
        arrivals = connections.compute_arrivals(
            connections.estimate_delays(lengths, self._is_routed, self._is_lut5)
        )
        end_arrivals = arrivals[connections.ends_path]
        scaled = end_arrivals * min(1, self._period / np.percentile(end_arrivals, 99))
        self._path_delays += DELAY_SMOOTHING * (scaled - self._path_delays)
        end_weights = PATH_WEIGHT * np.exp(
            (self._path_delays - np.percentile(self._path_delays, 99)) / WEIGHT_DECAY_NS
        )
        path_weights = connections.propagate_weights(arrivals, np.minimum(end_weights, MAX_WEIGHT))
        self._timing_weights += WEIGHT_SMOOTHING * (
            np.minimum(path_weights, MAX_WEIGHT) - self._timing_weights
        )
        weights: Floats = self._base_weights + self._timing_weights
        return weights
