"""Scenarios for the exported core, which ``test_cocotb`` runs inside the simulator.

The beats are packed here as the data sheet describes them, independently of the driver's code.
"""

import random
from dataclasses import replace

import cocotb
from cocotb.triggers import ClockCycles
from cocotbext.axi import (
    AxiLiteBus,
    AxiLiteMaster,
    AxiStreamBus,
    AxiStreamFrame,
    AxiStreamSink,
    AxiStreamSource,
)

from intesn.hardware import registers as regs
from intesn.network import Piece, Reference
from intesn.network.vectors import check_vectors
from intesn.sim.examples import invert_weights
from tests.rtl.bus.cocotb_support import (
    DESIGN,
    RegisterMaster,
    add_random_stalls,
    apply_hard_reset,
    get_channels,
    scenario,
    start_clock_and_monitor,
)

NETWORK = DESIGN.network


def pack_beat(*groups):
    """Pack groups of (values, width) into an integer, with the first value lowest."""
    fields = [f"{int(value) % 2**bits:0{bits}b}" for values, bits in groups for value in values]
    return int("".join(reversed(fields)), 2)


class IpBench(RegisterMaster):
    async def start_models(self, dut, monitor_results=True):
        clocking = dut.aclk, dut.aresetn, False
        self.master = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), *clocking)
        self.source = AxiStreamSource(
            AxiStreamBus.from_prefix(dut, "s_axis"), *clocking, byte_lanes=1
        )
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), *clocking, byte_lanes=1)
        add_random_stalls(self.source, self.sink, *get_channels(self.master))
        stable_fields = {"s_axi_r": "data", "s_axi_b": "resp"}
        await start_clock_and_monitor(
            dut, stable_fields | ({"m_axis_t": "data last user"} if monitor_results else {})
        )
        return self

    def send_series(self, *lengths):
        pieces = check_vectors(NETWORK, lengths, random.getrandbits(16))
        for piece in pieces:
            # The last group fills bits that the core must ignore.
            beats = [
                pack_beat((row, NETWORK.encoder.input_bits), ([3], 2)) for row in piece.samples
            ]
            free = 0 if piece.free is None else piece.free.astype(int).tolist()
            self.source.send_nowait(AxiStreamFrame(beats, tuser=free))
        return pieces

    async def assert_results(self, pieces, network=NETWORK):
        for result in Reference(network).run(pieces):
            frame = await self.sink.recv()
            assert list(frame.tdata) == [
                pack_beat((winners, DESIGN.winner_bits), (scores, NETWORK.score_bits))
                for winners, scores in zip(result.winners, result.scores, strict=True)
            ]
            assert frame.tuser == 0
        await self.wait_until(idle=1)
        assert self.sink.empty()

    async def load_weights(self, network):
        for address, word in zip(*replace(DESIGN, network=network).weight_image(), strict=True):
            await self.write(regs.WEIGHT_ADDRESS, address, word)

    async def assert_weights(self, network):
        for address, word in zip(*replace(DESIGN, network=network).weight_image(), strict=True):
            await self.write(regs.WEIGHT_ADDRESS, address)
            assert await self.read(regs.WEIGHT_DATA) == word


@scenario
async def test_series_equal_the_model_while_the_weights_are_read(dut):
    bench = await IpBench(None).start_models(dut)
    pieces = bench.send_series(1, 1, 30, 2, 40)
    await bench.assert_weights(NETWORK)
    await bench.assert_results(pieces)


@scenario
async def test_registers_answer_while_a_stalled_output_stops_the_input(dut):
    bench = await IpBench(None).start_models(dut)
    bench.sink.clear_pause_generator()
    bench.sink.pause = True
    pieces = bench.send_series(*[2] * 40)
    await ClockCycles(dut.aclk, 400)
    assert not bench.source.idle() and not (await bench.read_fields())["idle"]
    await bench.assert_weights(NETWORK)
    add_random_stalls(bench.sink)
    await bench.assert_results(pieces)


@scenario
async def test_other_addresses_are_answered_and_refused(dut):
    bench = await IpBench(None).start_models(dut)
    assert await bench.read(regs.CONFIG) == 1 << 24 | DESIGN.lanes
    for offset in regs.LEVELS.offset, regs.RESULT.offset, 0x54, 0xFFC:
        assert await bench.read_at(offset) == [0]
        await bench.assert_refused_and_reset()
        await bench.write_at(offset, b"\x02\0\0\0")
        assert await bench.read(regs.CONTROL) == 0
        await bench.assert_refused_and_reset()


@cocotb.skipif(NETWORK.window is None, reason="the model has no windows")
@scenario
async def test_framing_cuts_a_recording_into_windows(dut):
    bench = await IpBench(None).start_models(dut)
    await bench.write(regs.CONTROL, 2)
    (recording,) = bench.send_series(30)
    await bench.assert_results([Piece(recording.samples[start:][:5]) for start in range(0, 26, 2)])


@scenario
async def test_a_reset_in_mid_stream_drops_steps_in_flight_and_keeps_loaded_weights(dut):
    bench, retrained = (
        await IpBench(None).start_models(dut, monitor_results=False),
        invert_weights(NETWORK),
    )
    await bench.load_weights(retrained)
    for is_soft in False, True, False:
        bench.send_series(*[3] * 30)
        await ClockCycles(dut.aclk, random.randrange(40, 120))
        if is_soft:
            bench.sink.clear_pause_generator()
            bench.sink.pause = True
            bench.source.clear()
            bench.source.assert_reset()
            await bench.apply_soft_reset()
            bench.sink.assert_reset()
            add_random_stalls(bench.sink)
        else:
            bench.source.clear()
            await apply_hard_reset(dut)
        bench.sink.clear()
        await bench.assert_results(bench.send_series(4, 9), retrained)
