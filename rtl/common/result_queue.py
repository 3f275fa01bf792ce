"""The FIFO between a core's pipeline and its output stream."""

from amaranth import Module, Value
from amaranth.lib import fifo

QUEUE_LATENCY = 2


def add_result_queue(
    m: Module, name: str, depth: int, source: Value, push: Value, target: Value, pop: Value
) -> Value:
    """Queue ``source`` for ``target``, and return a flag that is high while ``target`` is valid."""
    queue = fifo.SyncFIFOBuffered(width=len(target), depth=depth)
    m.submodules[f"{name}_queue"] = queue
    m.d.comb += [queue.w_en.eq(push), queue.w_data.eq(source)]
    m.d.comb += [queue.r_en.eq(pop), target.eq(queue.r_data)]
    return queue.r_rdy
