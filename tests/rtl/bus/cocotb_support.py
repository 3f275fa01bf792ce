"""Bus helpers that the cocotb scenarios share."""

import os
import random

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge, with_timeout
from cocotbext.axi import AxiResp

from intesn.hardware import registers as regs
from tests.rtl.bus.designs import DESIGNS

DESIGN = DESIGNS[os.environ["DESIGN"]]
PERIOD_NS = 5
RESPONSE_TIMEOUT_CYCLES = 150  # Per word, including the bus models' stalls.
scenario = cocotb.test(timeout_time=200, timeout_unit="us")


def add_random_stalls(*channels, probability=0.4):
    """Pause each channel at random, for single cycles and for runs of cycles."""

    def generate_pauses():
        while True:
            yield from [random.random() < probability] * random.choice([1, 1, 1, 2, 9])

    for channel in channels:
        channel.set_pause_generator(generate_pauses())


def get_channels(model):
    write, read = model.write_if, model.read_if
    return write.aw_channel, write.w_channel, write.b_channel, read.ar_channel, read.r_channel


async def apply_hard_reset(dut):
    dut.aresetn.value = 0
    await ClockCycles(dut.aclk, 2)
    dut.aresetn.value = 1
    await ClockCycles(dut.aclk, 2)


async def start_clock_and_monitor(dut, stable_fields):
    """Start the clock, reset, and check that ``stable_fields`` hold while their channel stalls."""
    dut.aresetn.value = 0
    Clock(dut.aclk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)
    await apply_hard_reset(dut)
    cocotb.start_soon(_check_stability(dut, stable_fields))


async def _check_stability(dut, stable_fields):
    pending_payloads = {}
    while True:
        await RisingEdge(dut.aclk)
        for prefix, fields in stable_fields.items():
            pending = pending_payloads.pop(prefix, None)
            if not dut.aresetn.value:
                continue
            if not dut[prefix + "valid"].value:
                assert pending is None, f"{prefix} withdrew VALID before READY"
            elif pending or not dut[prefix + "ready"].value:
                payload = [dut[prefix + field].value for field in fields.split()]
                assert pending in (None, payload), f"{prefix} changed its payload before READY"
                if not dut[prefix + "ready"].value:
                    pending_payloads[prefix] = payload


class RegisterMaster:
    """Accesses through an AXI or AXI-Lite master, which must all be answered OKAY and in time."""

    def __init__(self, master, base=0):
        self.master, self.base = master, base

    async def _wait_for_response(self, access, words):
        response = await with_timeout(access, words * RESPONSE_TIMEOUT_CYCLES * PERIOD_NS, "ns")
        assert response.resp == AxiResp.OKAY
        return response

    async def read_at(self, offset, count=1, **options):
        response = await self._wait_for_response(
            self.master.read(self.base + offset, 4 * count, **options), count
        )
        return [
            int.from_bytes(response.data[start : start + 4], "little")
            for start in range(0, 4 * count, 4)
        ]

    async def write_at(self, offset, data, **options):
        await self._wait_for_response(
            self.master.write(self.base + offset, data, **options), len(data) // 4 + 1
        )

    async def write(self, register, *words, **options):
        data = b"".join(int(word).to_bytes(4, "little") for word in words)
        await self.write_at(register.offset, data, **options)

    async def read(self, register):
        return (await self.read_at(register.offset))[0]

    async def read_fields(self, register=regs.STATUS):
        return register.unpack(await self.read(register))

    async def wait_until(self, register=regs.STATUS, **expected):
        while not expected.items() <= (await self.read_fields(register)).items():
            pass

    async def apply_soft_reset(self):
        await self.write(regs.CONTROL, 1)
        await self.wait_until(resetting=0)

    async def assert_refused_and_reset(self):
        assert (await self.read_fields())["refused"]
        await self.apply_soft_reset()
        assert not (await self.read_fields())["refused"]
