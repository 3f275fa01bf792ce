"""Properties that several proofs share. A reset restarts each of them."""

from amaranth import Mux, Signal, Value
from amaranth.hdl import Assert, Assume, Cover

from tests.formal.prover import drive_freely


def get_past(m, value):
    """Return the previous cycle's ``value``, as ``$past`` does."""
    value = Value.cast(value)
    register = Signal(value.shape(), name="past")
    m.d.sync += register.eq(value)
    return register


def is_stable(m, valid, ready, payload):
    """Return whether a beat that stalled in the previous cycle is still valid and unchanged."""
    return ~get_past(m, valid & ~ready) | valid & (Value.cast(payload) == get_past(m, payload))


def assume_legal_source(m, stream):
    drive_freely(m, stream.valid, stream.payload)
    m.d.comb += Assume(is_stable(m, stream.valid, stream.ready, stream.payload))


def assert_bounded_wait(m, max_cycles, waiting):
    """Assert that ``waiting`` is never high for more than ``max_cycles`` consecutive cycles."""
    wait_cycles = Signal(range(max_cycles + 1))
    m.d.sync += wait_cycles.eq(Mux(waiting, wait_cycles + 1, 0))
    m.d.comb += Assert(~waiting | (wait_cycles < max_cycles))


def assert_fifo_order(m, push, expected, output, *, capacity, latency):
    """Assert that ``output`` emits ``expected`` once for each ``push``, in order, and nothing else.

    The solver tags an arbitrary beat, so what holds for the tagged beat holds for every beat.
    Returns the number of beats in flight.
    """
    ready = getattr(output, "ready", 1)
    payload, pop = Value.cast(output.payload), output.valid & ready
    occupancy, beats_ahead = Signal(range(capacity + 2)), Signal(range(capacity + 1))
    tag, has_tagged, tagged_value = Signal(), Signal(), Signal(len(payload))
    drive_freely(m, tag)
    m.d.sync += occupancy.eq(occupancy + push - pop)
    with m.If(~has_tagged):
        m.d.sync += has_tagged.eq(push & tag)
        m.d.sync += [beats_ahead.eq(occupancy - pop), tagged_value.eq(expected)]
    with m.Elif(pop):
        m.d.sync += [has_tagged.eq(beats_ahead != 0), beats_ahead.eq(beats_ahead - 1)]
    emits_tagged = has_tagged & (beats_ahead == 0) & output.valid
    m.d.comb += [
        Assert(occupancy <= capacity),
        Assert(~output.valid | (occupancy != 0)),
        Assert(~emits_tagged | (payload == tagged_value)),
        Assert(is_stable(m, output.valid, ready, payload)),
        Cover(emits_tagged & pop & (tagged_value != 0) & get_past(m, output.valid)),
    ]
    assert_bounded_wait(m, latency, (occupancy != 0) & ~output.valid)
    return occupancy
