"""Linux on a Zynq-7000: physical memory, the FPGA manager, u-dma-buf and PYNQ.

PYNQ's ``Overlay`` needs Vivado's metadata, so only its loader and its allocator are used.
Those calls were checked against PYNQ 3.0.1 and 3.1, the manager's files against Linux's
``zynq-fpga.c`` and Xilinx's ``fpga-mgr.c``, and the buffer's against u-dma-buf's manual. The
crystal's frequency comes from the device tree, because PYNQ's ``Clocks`` assumes 50 MHz.
"""

import mmap
import os
import time
import warnings
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from intesn.driver.link import Buffer
from intesn.errors import DeviceError, InputError, Option
from intesn.hardware.registers import BURST_BYTES
from intesn.hardware.words import BLOCK_WORDS
from intesn.numeric import Integers

ROOT = Path("/")
MANAGER_PATH = "sys/class/fpga_manager/fpga0"
MANAGER_NAME = "Xilinx Zynq FPGA Manager"
CRYSTAL_PATTERN = "sys/firmware/devicetree/base/*/slcr@f8000000/clkc@100/ps-clk-frequency"
MAX_CRYSTAL_HZ = 60_000_000
FIRMWARE_NAME = "intesn.bin"
SWAPPED_SYNC_WORD = bytes.fromhex("665599AA")


def require_zynq() -> None:
    """Reject any machine but a Zynq-7000, since the driver writes to fixed physical addresses."""
    name = ROOT / MANAGER_PATH / "name"
    if not name.exists() or name.read_text().strip() != MANAGER_NAME:
        raise DeviceError(
            "this is not a Zynq-7000 with Linux's FPGA manager; run the command on the board, or "
            "set {} to the serial port of a UART board",
            Option("port"),
        )


def read_crystal_hz() -> int:
    """Read the crystal's frequency, which is 33.3 MHz on a ZedBoard and 50 MHz on a PYNQ-Z2."""
    for node in ROOT.glob(CRYSTAL_PATTERN):
        return int.from_bytes(node.read_bytes(), "big")
    warnings.warn(
        "the device tree does not give ps-clk-frequency, so FCLK is set for the fastest crystal "
        "that a Zynq supports, and the core may run slower than it could",
        stacklevel=2,
    )
    return MAX_CRYSTAL_HZ


def _open_uncached(device: Path, resources: ExitStack) -> int:
    import fcntl  # Windows lacks fcntl, and imports this module for UART boards.

    try:
        descriptor = os.open(device, os.O_RDWR | os.O_SYNC)
        resources.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except PermissionError as error:
        raise DeviceError(f"{device} needs root; run the command as root") from error
    except BlockingIOError as error:
        raise DeviceError("the board is already open, here or elsewhere; close it first") from error
    resources.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
    return descriptor


def map_words(descriptor: int, offset: int, size: int) -> Integers:
    return np.frombuffer(mmap.mmap(descriptor, size, offset=offset), np.uint32)


class PhysicalMemory:
    """``/dev/mem``, which is locked against other users of this driver until it is released."""

    def __init__(self, resources: ExitStack) -> None:
        self._descriptor = _open_uncached(ROOT / "dev/mem", resources)
        self._pages: dict[int, Integers] = {}

    def _locate_word(self, address: int) -> tuple[Integers, int]:
        offset = address % mmap.PAGESIZE
        page = address - offset
        if page not in self._pages:
            self._pages[page] = map_words(self._descriptor, page, mmap.PAGESIZE)
        return self._pages[page], offset // 4

    def read_word(self, address: int) -> int:
        words, index = self._locate_word(address)
        return int(words[index])

    def write_word(self, address: int, word: int) -> None:
        words, index = self._locate_word(address)
        words[index] = word

    def get_time(self) -> float:
        return time.monotonic()


def read_bin(path: Path) -> bytes:
    """Read a byte-swapped bitstream, after checking that the FPGA manager accepts files."""
    if not (ROOT / MANAGER_PATH / "firmware").exists():
        raise DeviceError(
            "this kernel's FPGA manager cannot be given a file, as Xilinx's kernels can; load the "
            "bitstream with a device tree overlay or over JTAG, and set {}",
            Option("loader", "none"),
        )
    contents = path.read_bytes()
    if SWAPPED_SYNC_WORD not in contents[:1024]:
        raise InputError(f"{path} is not a byte-swapped bitstream; use the build's intesn.bin")
    return contents


def load_with_manager(contents: bytes) -> None:
    manager, firmware = ROOT / MANAGER_PATH, ROOT / "lib/firmware"
    firmware.mkdir(exist_ok=True)
    (firmware / FIRMWARE_NAME).write_bytes(contents)
    (manager / "flags").write_text("0")  # A whole bitstream, not a partial one.
    (manager / "firmware").write_text(FIRMWARE_NAME)


def require_configured() -> None:
    """Check that the fabric is configured, since an access would otherwise hang the processor."""
    state = (ROOT / MANAGER_PATH / "state").read_text().strip()
    if state != "operating":
        raise DeviceError(
            f"the FPGA manager says {state!r} after loading; check that the bitstream was built "
            "for this board"
        )


def map_udmabuf_buffers(name: str, resources: ExitStack) -> tuple[Buffer, Buffer]:
    """Map a u-dma-buf device uncached, and return its two halves."""
    directories = [ROOT / "sys/class" / kind / name for kind in ("u-dma-buf", "udmabuf")]
    directory = next((directory for directory in directories if directory.is_dir()), None)
    if directory is None:
        raise DeviceError(f"there is no u-dma-buf device named {name}")
    address, size, mode = (
        int((directory / key).read_text(), 0) for key in ("phys_addr", "size", "sync_mode")
    )
    if not mode & 0b11:
        raise DeviceError(f"{name} is always cached, since its sync_mode is {mode} and not 1")
    if size < 2 * BURST_BYTES or address % BURST_BYTES:
        raise DeviceError(f"{name} has {size} bytes at 0x{address:X}: too few, or not aligned")
    words = map_words(_open_uncached(ROOT / "dev" / name, resources), 0, size)
    return Buffer(address, words).split_halves()


class PynqBuffer(Buffer):
    def flush(self) -> None:
        self.words.flush()  # type: ignore[attr-defined]

    def invalidate(self) -> None:
        self.words.invalidate()  # type: ignore[attr-defined]


def has_pynq() -> bool:
    return find_spec("pynq") is not None


def load_with_pynq(path: Path) -> None:
    import pynq

    try:
        pynq.Bitstream(str(path.resolve())).download()
    except RuntimeError as error:
        message = "PYNQ could not load {}: {}; run `. /etc/profile` as root and retry, or set {}"
        raise DeviceError(message, path, error, Option("loader", "fpga-manager")) from error


def allocate_pynq_buffers(resources: ExitStack) -> tuple[Buffer, Buffer]:
    import pynq

    def allocate_buffer() -> Buffer:
        try:
            words = pynq.allocate((BLOCK_WORDS,), np.uint32)
        except RuntimeError as error:
            raise DeviceError(f"pynq.allocate failed: {error}") from error
        resources.callback(words.freebuffer)
        return PynqBuffer(words.device_address, words)

    return allocate_buffer(), allocate_buffer()
