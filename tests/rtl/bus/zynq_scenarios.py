"""Scenarios for the Zynq system. ``test_cocotb`` runs them inside the simulator."""

import random

import numpy as np
from cocotb.simtime import get_sim_time
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, gather
from cocotbext.axi import AddressSpace, AxiBurstType, AxiBus, AxiMaster, AxiSlave, MemoryRegion

from intesn.driver import BoardBackend
from intesn.driver.link import Buffer
from intesn.hardware import registers as regs
from intesn.hardware.words import pack_steps, result_format, step_format
from intesn.network import Reference
from intesn.network.vectors import check_vectors
from intesn.sim.examples import invert_weights
from tests.rtl.bus.cocotb_support import (
    DESIGN,
    PERIOD_NS,
    RegisterMaster,
    add_random_stalls,
    apply_hard_reset,
    get_channels,
    scenario,
    start_clock_and_monitor,
)
from tests.rtl.bus.designs import assert_equal_model

MEMORY_BASE, MEMORY_WORDS = 0x8FFF_F000, 0x4000  # Transfers carry through most bits of the address.
SOURCE, TARGET = MEMORY_BASE + 0xFC0, MEMORY_BASE + 0x8F80
UNTOUCHED = 0xA5A5_A5A5
FIXED = {"burst": AxiBurstType.FIXED}
STABLE_FIELDS = {
    "gp_r": "id data last",
    "gp_b": "id",
    "hp_ar": "addr len",
    "hp_aw": "addr len",
    "hp_w": "data last",
}


class ZynqBench(RegisterMaster):
    async def start_models(self, dut, stalls=True):
        clocking = dut.aclk, dut.aresetn
        space, region = AddressSpace(2**32), MemoryRegion(4 * MEMORY_WORDS)
        space.register_region(region, MEMORY_BASE)
        self.words = np.frombuffer(region.mem, np.uint32)
        self.words[:] = UNTOUCHED
        self.memory = AxiSlave(AxiBus.from_prefix(dut, "hp"), *clocking, space, False)
        self.master = AxiMaster(AxiBus.from_prefix(dut, "gp"), *clocking, False, max_burst_len=16)
        if stalls:
            add_random_stalls(*get_channels(self.master), *get_channels(self.memory))
        await start_clock_and_monitor(dut, STABLE_FIELDS)
        return self

    def get_memory(self, address, count):
        return self.words[(address - MEMORY_BASE) // 4 :][:count]

    async def start_source(self, words, address=SOURCE):
        self.get_memory(address, len(words))[:] = words[: len(self.get_memory(address, len(words)))]
        await self.write(regs.SOURCE_ADDRESS, address, len(words))

    async def start_target(self, count, address=TARGET):
        await self.write(regs.TARGET_ADDRESS, address, count)

    async def check_dma(self, lengths):
        steps, results = generate_traffic(lengths)
        self.words[:] = UNTOUCHED
        await self.start_target(len(results))
        await self.start_source(steps)
        await self.wait_until(writing=0, reading=0, idle=1)
        assert self.get_memory(TARGET - 4, len(results) + 2).tolist() == [
            UNTOUCHED,
            *results,
            UNTOUCHED,
        ]
        assert await self.read(regs.STATUS) == 1 and await self.read(regs.LEVELS) == 0


async def start_bench(dut, **options):
    return await ZynqBench(None, regs.BASE_ADDRESS).start_models(dut, **options)


def generate_traffic(lengths):
    """Return the words of random steps, and the words of the model's results for them."""
    pieces, results = check_vectors(DESIGN.network, lengths, random.getrandbits(16)), []
    for result in Reference(DESIGN.network).run(pieces):
        last = np.eye(len(result.scores), dtype=int)[:, -1:]
        values = {**vars(result), "last": last, "overflow": 0 * last}
        results += result_format(DESIGN).pack(values).ravel().tolist()
    return np.concatenate([*pack_steps(pieces, step_format(DESIGN))]), results


@scenario
async def test_registers_return_each_overlapping_burst_with_its_id(dut):
    bench = await start_bench(dut)
    identity = [DESIGN.identity % 2**32, DESIGN.identity >> 32]
    config = 1 << 24 | 0b11 << 21 | DESIGN.baked << 20 | DESIGN.lanes
    constants = [int.from_bytes(b"iESN", "big"), config, *identity, 200_000_000]

    async def read_constants():
        for _ in range(8):
            first, transaction_id = random.randrange(5), random.getrandbits(12)
            count = random.randint(1, 5 - first)
            assert (
                await bench.read_at(4 * first, count, arid=transaction_id)
                == constants[first:][:count]
            )

    async def write_addresses():
        for _ in range(4):
            words = [0] * random.randint(1, 3)
            await bench.write(regs.WEIGHT_ADDRESS, *words, awid=random.getrandbits(12), **FIXED)

    await gather(read_constants(), read_constants(), write_addresses(), write_addresses())
    assert await bench.read_at(8, 16, arid=0xFFF, **FIXED) == identity[:1] * 16
    assert (await bench.master.read(regs.BASE_ADDRESS + 3, 1, size=0)).data == b"i"
    assert not (await bench.read_fields())["refused"]


@scenario
async def test_registers_refuse_invalid_accesses_with_an_okay_response(dut):
    bench, frame = await start_bench(dut), (2).to_bytes(4, "little")
    for offset in 0x40, 0x1000, 0x2000_0000, 0x3FFF_FFC0, regs.STEP.offset, regs.RESULT.offset:
        assert await bench.read_at(offset) == [0]
        await bench.assert_refused_and_reset()
    assert await bench.read_at(0x30, 16) == [0] * 16
    assert await bench.read_at(0, 4, burst=AxiBurstType.WRAP) == [0] * 4
    await bench.assert_refused_and_reset()
    for offset, data, options in [
        (0x54, frame, {}),
        (0x1000_0014, frame, {}),
        (0x14, frame[:2], {}),
        (0x14, frame, {"size": 0}),
        (0x00, frame, {}),
        (0x40, frame * 16, {}),
    ]:
        await bench.write_at(offset, data, **options)
        assert await bench.read(regs.CONTROL) == 0
        await bench.assert_refused_and_reset()
    await bench.read(regs.WEIGHT_DATA)
    assert (await bench.read_fields())["refused"] == DESIGN.baked


@scenario
async def test_a_full_queue_refuses_words_and_keeps_those_it_accepted(dut):
    bench = await start_bench(dut, stalls=False)
    steps, results = generate_traffic([600])
    await bench.start_source(steps[:400])
    await bench.wait_until(reading=0)
    sent = 400
    while free_words := 256 - (await bench.read_fields(regs.LEVELS))["steps"]:
        await bench.write(regs.STEP, *steps[sent : sent + min(free_words, 16)], **FIXED)
        sent += min(free_words, 16)
    assert not (await bench.read_fields())["refused"]

    await bench.write(regs.STEP, *steps[:16], **FIXED)
    assert (await bench.read_fields())["refused"]

    assert await bench.read_at(regs.RESULT.offset, 16, **FIXED) == results[:16]
    await bench.start_target(sent - 16)
    await bench.wait_until(writing=0, idle=1)
    assert bench.get_memory(TARGET, sent - 16).tolist() == results[16:sent]
    assert await bench.read(regs.LEVELS) == 0


@scenario
async def test_transfers_at_burst_boundaries_write_only_their_buffer(dut):
    bench = await start_bench(dut)
    for length in 1, 15, 16, 17, 300:
        await bench.check_dma([length])


@scenario
async def test_a_late_target_back_pressures_the_source(dut):
    bench = await start_bench(dut, stalls=False)
    steps, results = generate_traffic([700])
    await bench.start_source(steps)
    await ClockCycles(dut.aclk, 800)
    assert (await bench.read_fields())["reading"]
    add_random_stalls(bench.memory.write_if.w_channel)
    await bench.start_target(len(results))
    await bench.wait_until(writing=0)
    assert bench.get_memory(TARGET, len(results)).tolist() == results


@scenario
async def test_a_transfer_without_a_fresh_aligned_address_never_starts(dut):
    bench = await start_bench(dut)
    await bench.check_dma([3])
    for words in [], [TARGET + 4], [TARGET, TARGET + 32]:
        for address in words:
            await bench.write(regs.TARGET_ADDRESS, address)
        await bench.write(regs.TARGET_WORDS, 1)
        assert not (await bench.read_fields())["writing"]
        await bench.assert_refused_and_reset()
    await bench.start_target(1 << 24)
    await bench.assert_refused_and_reset()

    steps, results = generate_traffic([5])
    await bench.start_target(5)
    await bench.start_target(5, TARGET + 64)
    await bench.start_source(steps)
    await bench.wait_until(writing=0)
    assert bench.get_memory(TARGET, 32).tolist() == results + [UNTOUCHED] * 27
    await bench.assert_refused_and_reset()


@scenario
async def test_bus_errors_stop_a_transfer_and_are_reported(dut):
    bench, near_end = await start_bench(dut), MEMORY_BASE + 4 * MEMORY_WORDS - 64
    steps, _ = generate_traffic([200])
    await bench.start_source(steps, near_end)
    await bench.wait_until(reading=0, read_error=1, write_error=0, idle=1)
    assert (await bench.read_fields(regs.LEVELS))["results"] == 16
    await bench.apply_soft_reset()

    await bench.start_target(1 << 20, near_end)
    await bench.start_source(steps)
    await bench.wait_until(writing=0, read_error=0, write_error=1)
    await bench.apply_soft_reset()
    await bench.check_dma([20])


@scenario
async def test_reset_in_mid_stream_finishes_open_bursts_and_leaves_nothing(dut):
    bench = await start_bench(dut)
    for reset in [bench.apply_soft_reset] * 4 + [lambda: apply_hard_reset(dut)]:
        steps, results = generate_traffic([9] * 40)
        await bench.start_target(len(results))
        await bench.start_source(steps)
        await ClockCycles(dut.aclk, random.randrange(400))
        await reset()
        for channel in get_channels(bench.memory):
            assert channel.empty()
        await bench.check_dma([2, 7])


@scenario
async def test_a_write_burst_starts_only_with_its_results_queued(dut):
    bench = await start_bench(dut)
    for length, target_words in (31, 32), (20, 21), (79, 200):
        await bench.start_target(target_words)
        await bench.start_source(generate_traffic([length])[0])
        await bench.wait_until(reading=0, idle=1)
        await bench.wait_until(regs.LEVELS, results=length % 16)
        await bench.apply_soft_reset()


@scenario
async def test_memory_to_memory_sustains_the_core_rate(dut):
    bench, (steps, results) = await start_bench(dut, stalls=False), generate_traffic([3000])
    await bench.start_target(len(results))
    start_ns = get_sim_time("ns")
    await bench.start_source(steps)
    await bench.wait_until(writing=0)
    assert (get_sim_time("ns") - start_ns) / PERIOD_NS <= len(steps) * DESIGN.rows / 0.9
    assert bench.get_memory(TARGET, len(results)).tolist() == results


@scenario
async def test_driver_matches_the_model_on_the_axi_bus_models(dut):
    bench = await start_bench(dut)

    class BridgedLink:
        seconds = 0

        @resume
        async def read(self, register, count=1):
            self.seconds = get_sim_time("sec")
            return await bench.read_at(register.offset, count, **FIXED)

        @resume
        async def write(self, register, words):
            await bench.write(register, *words, **FIXED)

        def get_time(self):
            return self.seconds

    @bridge
    def run_driver():
        buffers = (
            Buffer(SOURCE, bench.get_memory(SOURCE, 64)),
            Buffer(TARGET, bench.get_memory(TARGET, 64)),
        )
        network = DESIGN.network if DESIGN.baked else invert_weights(DESIGN.network)
        board, pieces = (
            BoardBackend(network, BridgedLink(), buffers),
            check_vectors(network, (70, 3), 1),
        )
        assert_equal_model(board.design, pieces, board.run(pieces))

    await run_driver()
