"""``open_board`` on a mock Zynq, whose files are in a directory and whose memory is simulated."""

import argparse
import mmap
import os
import sys
import types
from contextlib import ExitStack
from importlib.machinery import ModuleSpec

import numpy as np
import pytest

from intesn.cli.backend_options import add_board_options, get_board_options
from intesn.driver import linux, open_board
from intesn.errors import DeviceError, InputError
from intesn.hardware.words import BLOCK_WORDS
from intesn.network.vectors import check_vectors
from intesn.rtl.bus import ZynqSystem
from intesn.sim.amaranth_pins import AmaranthPins
from intesn.sim.processor import Processor
from tests.rtl.bus.designs import CLOCK_HZ, DESIGNS, assert_equal_model

DESIGN = DESIGNS["unrolled"]
BIN = b"\xff" * 48 + bytes.fromhex("665599AA") + bytes(64)
MANAGER = "sys/class/fpga_manager/fpga0/"
CRYSTAL = "sys/firmware/devicetree/base/axi/slcr@f8000000/clkc@100/ps-clk-frequency"
UDMABUF = "sys/class/u-dma-buf/udmabuf0/"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """Redirect the driver's file system, so that no test reaches the real /sys, /dev or PYNQ."""
    monkeypatch.setattr(linux, "ROOT", tmp_path)
    monkeypatch.setitem(sys.modules, "pynq", None)
    return tmp_path


def write_zynq_files(root, processor):
    files = {
        MANAGER + "name": b"Xilinx Zynq FPGA Manager\n",
        MANAGER + "state": b"operating\n",
        MANAGER + "flags": b"1\n",
        MANAGER + "firmware": b"",
        CRYSTAL: processor.crystal_hz.to_bytes(4, "big"),
        UDMABUF + "phys_addr": f"0x{processor.ddr.base:08x}\n".encode(),
        UDMABUF + "size": b"4096\n",
        UDMABUF + "sync_mode": b"1\n",
        "dev/udmabuf0": b"",
        "dev/mem": b"",
        "lib/modules": b"",
        "fpga/intesn.bin": BIN,
        "fpga/intesn.bit": b"bit",
    }
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(contents)


@pytest.fixture
def processor(root, monkeypatch):
    pins = AmaranthPins(ZynqSystem(DESIGN, CLOCK_HZ))
    pins.set("FCLKRESETN", 0b1111)
    processor = Processor(pins, crystal_hz=33_333_333, buffer_words=BLOCK_WORDS)
    write_zynq_files(root, processor)

    class Page:
        def __init__(self, address):
            self.address = address

        def __getitem__(self, index):
            return processor.read_word(self.address + 4 * index)

        def __setitem__(self, index, word):
            processor.write_word(self.address + 4 * index, word)

    def map_words(descriptor, offset, size):
        if os.path.samestat(os.fstat(descriptor), (root / "dev/mem").stat()):
            return Page(offset)
        return processor.ddr.words[: size // 4]

    monkeypatch.setattr(linux, "map_words", map_words)
    return processor


@pytest.fixture
def pynq(processor, monkeypatch):
    """A mock PYNQ with cached buffers, so that a missing flush or invalidation gives stale data."""
    module = types.ModuleType("pynq")
    module.__spec__, module.events = ModuleSpec("pynq", None), []

    class Bitstream:
        def __init__(self, name):
            assert isinstance(name, str)
            self.name = name

        def download(self):
            module.events.append(("download", self.name, processor.clock_hz))
            processor.apply_reset()

    class CachedArray(np.ndarray):
        def flush(self):
            self.memory[:] = self

        def invalidate(self):
            self[:] = self.memory

        def freebuffer(self):
            module.events.append("free")

    def allocate(shape, dtype):
        start = module.events.count("allocate") * BLOCK_WORDS
        module.events.append("allocate")
        words = np.zeros(shape, dtype).view(CachedArray)
        words.memory = processor.ddr.words[start : start + len(words)]
        words.device_address = processor.ddr.base + 4 * start
        return words

    module.Bitstream, module.allocate = Bitstream, allocate
    monkeypatch.setitem(sys.modules, "pynq", module)
    return module


def run_series(root, **options):
    pieces = check_vectors(DESIGN.network, [20], seed=2)
    with open_board(DESIGN.network, root / "fpga", timeout=60, **options) as board:
        assert_equal_model(DESIGN, pieces, board.run(pieces))
    return board


def test_the_fpga_manager_loads_and_u_dma_buf_holds_the_buffers(root, processor):
    assert run_series(root).uses_dma
    assert (root / "lib/firmware" / (root / MANAGER / "firmware").read_text()).read_bytes() == BIN
    assert (root / MANAGER / "flags").read_text() == "0"
    assert processor.read_word(0xF800_0170) == 0x0010_0500  # The I/O PLL, divided by 5 and by 1.


def test_pynq_loads_at_the_probe_clock_and_its_buffers_are_flushed_and_freed(root, pynq):
    assert run_series(root).uses_dma
    (_, name, clock_hz), *later_events = pynq.events
    assert name == str(root / "fpga/intesn.bit") and 0 < clock_hz <= 1e6
    assert later_events == ["allocate", "allocate", "free", "free"]


def test_closing_restores_the_hp_port_width(root, processor):
    def read_hp_controls():
        return processor.read_word(0xF800_8000), processor.read_word(0xF800_8014)

    board = open_board(DESIGN.network, loader="none", timeout=60)
    assert read_hp_controls() == (0x001, 0xF01)
    with pytest.raises(DeviceError, match="already open"):
        open_board(DESIGN.network, loader="none")
    del board
    assert read_hp_controls() == (0x000, 0xF00)
    with pytest.raises(DeviceError, match="closed"):
        run_series(root).run([])


@pytest.mark.parametrize(
    ("options", "mode", "reason"),
    [({"udmabuf": "other"}, "1", "no u-dma-buf device named other"), ({}, "0", "always cached")],
)
def test_without_a_dma_buffer_the_driver_warns_and_uses_the_registers(
    root, processor, options, mode, reason
):
    (root / UDMABUF / "sync_mode").write_text(mode)
    with pytest.warns(UserWarning, match=f"{reason}.*through the registers"):
        assert not run_series(root, **options).uses_dma


def test_a_failed_pynq_allocation_falls_back_to_the_registers(root, pynq):
    def raise_allocation_error(*_):
        raise RuntimeError("Overlay is not downloaded")

    pynq.allocate = raise_allocation_error
    with pytest.warns(UserWarning, match="Overlay is not downloaded.*through the registers"):
        assert not run_series(root).uses_dma


def test_an_unknown_crystal_never_overclocks(root, processor):
    (root / CRYSTAL).unlink()
    with pytest.warns(UserWarning, match="ps-clk-frequency"):
        run_series(root, dma=False)
    assert CLOCK_HZ / 2 < processor.fastest_hz < CLOCK_HZ


@pytest.mark.parametrize(
    ("file", "contents", "message"),
    [
        (MANAGER + "name", None, "not a Zynq-7000"),
        (MANAGER + "name", b"Xilinx ZynqMP FPGA Manager\n", "not a Zynq-7000"),
        (MANAGER + "firmware", None, "loader='none'"),
        ("fpga/intesn.bin", None, "there is no"),
        ("fpga/report.json", b'{"sensor": {"interface": "spi"}}', "has no bus"),
        ("fpga/intesn.bin", bytes.fromhex("AA995566"), "not a byte-swapped"),
    ],
)
def test_a_wrong_machine_or_file_is_rejected_before_any_register_access(
    root, processor, file, contents, message
):
    (root / file).unlink(missing_ok=True)
    if contents:
        (root / file).write_bytes(contents)
    with pytest.raises((DeviceError, InputError), match=message):
        run_series(root)
    assert processor.read_word(0xF800_0008) == 0


def test_a_failed_load_is_reported_before_any_access_to_the_fabric(root, processor):
    (root / MANAGER / "state").write_text("write error\n")
    with pytest.raises(DeviceError, match="'write error'"):
        run_series(root)
    assert processor.cycle_count == 0


@pytest.mark.parametrize(
    "options",
    [{}, {"bitstream": "model.npz"}, {"loader": "pynq"}, {"loader": "jtag"}, {"timeout": np.nan}],
)
def test_invalid_options_are_rejected(processor, options):
    with pytest.raises(InputError):
        open_board(DESIGN.network, **options)


def test_physical_memory_maps_the_page_that_holds_an_address(root):
    (root / "dev").mkdir()
    (root / "dev/mem").write_bytes(bytes(3 * mmap.PAGESIZE))
    address = 2 * mmap.PAGESIZE + 0x170
    with ExitStack() as resources:
        memory = linux.PhysicalMemory(resources)
        memory.write_word(address, 0xF1020304)
        assert memory.read_word(address) == 0xF1020304
    assert (root / "dev/mem").read_bytes().index(b"\x04\x03\x02\xf1") == address


def test_the_command_line_looks_for_the_bitstream_beside_the_model(root):
    parser = argparse.ArgumentParser()
    add_board_options(parser)

    def parse_options(*argv):
        return get_board_options(parser.parse_args(argv), root / "fpga/model.npz")

    assert parse_options() == {"bitstream": root / "fpga"}
    assert parse_options("--no-dma", "--bitstream", str(root)) == {"bitstream": root, "dma": False}
    assert parse_options("--port", "COM3", "--timeout", "5") == {"port": "COM3", "timeout": 5}
