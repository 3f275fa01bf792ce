"""The result path to the bus, without a driver to keep its queue from filling."""

import numpy as np
from amaranth import Module
from amaranth.lib import wiring
from amaranth.sim import Simulator

from intesn.driver.link import read_fields
from intesn.driver.zynq import ZynqLink
from intesn.hardware.design import Design
from intesn.hardware.registers import LEVELS, QUEUE_WORDS, RESULT, STEP
from intesn.hardware.words import pack_steps, result_format, step_format
from intesn.network import Reference
from intesn.network.vectors import check_vectors
from intesn.rtl.bus import ZynqSystem
from intesn.rtl.bus.width_converters import WordSerialiser
from intesn.rtl.core import Core
from intesn.sim.amaranth_pins import AmaranthPins
from intesn.sim.examples import random_network
from intesn.sim.processor import Processor, run_self_test


def test_unread_results_stall_the_core_and_none_is_lost():
    """Long results arrive at one word per cycle, so some are in flight when the queue fills."""
    network = random_network(neurons=2, outputs=12, heads=0, features="last", bias_bits=44)
    design = Design(network, 1)
    processor = Processor(AmaranthPins(ZynqSystem(design, 100e6)))
    run_self_test(processor, design, weight_sample=0)
    link, result = ZynqLink(processor), result_format(design)
    pieces = check_vectors(network, (1,) * (QUEUE_WORDS // result.word_count + 2))
    (steps,) = pack_steps(pieces, step_format(design))
    link.write(STEP, steps.tolist())
    levels = [read_fields(link, LEVELS)["results"] for _ in range(40)]
    assert QUEUE_WORDS // 2 < levels[-2] == levels[-1] <= QUEUE_WORDS

    scores = result.unpack(np.array(link.read(RESULT, len(pieces) * result.word_count)))["scores"]
    assert np.array_equal(
        scores, [expected.scores[0] for expected in Reference(network).run(pieces)]
    )


def test_a_result_with_one_word_per_step_cycle_sustains_the_rate():
    design = Design(random_network(neurons=4, heads=0, outputs=4, bias_bits=24), 1)
    assert result_format(design).word_count == design.rows == 4
    m, ready_log = Module(), []
    m.submodules.core = core = Core(design)
    m.submodules.scatter = serialiser = WordSerialiser(core.o.payload.shape())
    wiring.connect(m, core.o, serialiser.i)
    m.d.comb += [core.i.valid.eq(1), serialiser.has_capacity.eq(1)]

    async def record_ready(context):
        for _ in range(300):
            ready_log.append((await context.tick().sample(core.i.ready))[-1])

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(record_ready)
    simulator.run()
    assert sum(ready_log[100:]) == 200 // 4
