"""Put the core inside your own Amaranth design: a guard that stops a motor when its bearing fails.

The directory is that of bearing_alarm.py: WAV files in train/CLASS/ and test/CLASS/, where one
class is Normal. Ours are from the Case Western Reserve University Bearing Data Center.
"""

import argparse
import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from amaranth import Module, Mux, Signal, signed
from amaranth.build import Platform
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import Out
from amaranth.sim import Simulator, SimulatorContext
from amaranth_boards.icebreaker import ICEBreakerPlatform

import intesn
from intesn.design import Design
from intesn.rtl.core import Core
from intesn.training_files import train_on_file


class MotorGuard(wiring.Component):
    """Loops a recording from a ROM, in place of a sensor, and stops at the first fault."""

    motor: Out(1, init=1)

    def __init__(self, design: Design, recording: np.ndarray) -> None:
        self.core = Core(design)
        self._healthy = design.network.labels.tolist().index("Normal")
        samples = design.network.to_samples(recording)[:, 0].tolist()
        shape = signed(design.network.input_bits)
        self._rom = memory.Memory(shape=shape, depth=len(samples), init=samples)
        super().__init__()

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.core = core = self.core
        m.submodules.rom = self._rom
        sensor, timer = self._rom.read_port(), Signal(range(core.clocks_per_sample))
        # A source that keeps to clocks_per_sample need not look at i.ready.
        m.d.sync += timer.eq(Mux(timer == core.clocks_per_sample - 1, 0, timer + 1))
        m.d.sync += [core.i.valid.eq(timer == 0), sensor.addr.eq(sensor.addr + (timer == 0))]
        m.d.comb += [
            core.i.payload.sample[0].eq(sensor.data),
            core.frame.eq(1),  # The core cuts the stream into windows.
            core.o.ready.eq(1),
        ]
        with m.If(core.o.valid & (core.o.payload.winners[0] != self._healthy)):
            m.d.sync += self.motor.eq(0)
        if platform:
            m.d.comb += platform.request("led_g").o.eq(self.motor)
        return m


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory", type=Path)
parser.add_argument("--window", type=int, default=256, help="default: %(default)s")
parser.add_argument("--build", action="store_true", help="also build for an iCEBreaker, in build/")
args = parser.parse_args()

train, test = args.directory / "train", args.directory / "test"
network = train_on_file(train, test=test, window=args.window, neurons=16)
design = Design(network, lanes=1)  # The smallest circuit. More lanes take fewer cycles per sample.

# Two windows of a healthy bearing, and then two of a faulty one.
windows, classes = intesn.load_dataset(test, window=args.window)
healthy, faulty = np.argmax(classes == "Normal"), np.argmax(classes != "Normal")
recording = np.concatenate([*windows[healthy : healthy + 2], *windows[faulty : faulty + 2]])
expected = intesn.IntESNClassifier.from_network(network).predict(recording).tolist()

guard, trace, labels = MotorGuard(design, recording), [], []


async def record_trace(ctx: SimulatorContext) -> None:
    core = guard.core
    signals = core.i.payload.sample[0], guard.motor, core.o.valid, core.o.payload.winners[0]
    async for _, _, sample, motor, valid, winner in ctx.tick().sample(*signals):
        trace.append((sample, motor))
        if valid:
            labels.append(network.labels[winner].item())
        if len(labels) == len(expected):
            return


simulator = Simulator(guard)
simulator.add_clock(1 / 12e6)
simulator.add_testbench(record_trace)
simulator.run()
print("model:  ", *expected)
print("circuit:", *labels)
samples, motor = np.transpose(trace)
print("the motor still runs" if motor[-1] else f"the motor stopped in cycle {motor.argmin():,}")

figure, (above, below) = plt.subplots(
    2, sharex=True, figsize=(8, 3), height_ratios=[3, 1], layout="constrained"
)
above.plot(samples, linewidth=0.6)
above.set(ylabel="sample")
below.plot(motor, color="C3")
below.set(xlabel="clock", ylabel="motor", yticks=[0, 1])
figure.savefig("own_design.png", dpi=90)

if args.build:
    for tool in "yosys", "nextpnr-ice40", "icepack":  # Use the tools that pip installed.
        os.environ.setdefault(tool.upper().replace("-", "_"), f"yowasp-{tool}")
    ICEBreakerPlatform().build(MotorGuard(design, recording))
