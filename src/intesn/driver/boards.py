"""Opening a board: loading its bitstream, and connecting the driver to it."""

import json
import warnings
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal, get_args

from intesn.driver import linux, zynq
from intesn.driver.backend import DEFAULT_TIMEOUT_S, BoardBackend
from intesn.driver.link import Buffer, Link
from intesn.driver.uart import UartLink, open_serial_port
from intesn.errors import DeviceError, InputError, Option, check_choice, require
from intesn.hardware.registers import BAUD
from intesn.network import Network

Loader = Literal["auto", "pynq", "fpga-manager", "none"]


def open_board(
    network: Network,
    bitstream: str | PathLike[str] | None = None,
    *,
    port: str | None = None,
    loader: Loader = "auto",
    dma: bool = True,
    udmabuf: str = "udmabuf0",
    timeout: float = DEFAULT_TIMEOUT_S,
) -> BoardBackend:
    """Open and test a board, and load ``network``'s weights. Close it, or use it in a ``with``.

    Args:
        bitstream: On a Zynq, the build's directory, or its ``.bit`` or ``.bin``.
        port: The serial port of a UART board, whose bitstream is already loaded.
        loader: ``auto`` is PYNQ if it is installed, else Linux's FPGA manager. ``none`` trusts
            that an intesn bitstream is loaded: with any other, the processor may hang.
        dma: False sends everything through the registers.
        udmabuf: The u-dma-buf device that holds the DMA's buffers, where PYNQ does not.
        timeout: Seconds to wait beyond the time that the work should take.
    """
    require(isinstance(network, Network), "network must be a model, as load_model returns it")
    require(0 < timeout < 1e6, "{} must be positive seconds, not {}", Option("timeout"), timeout)
    check_choice("loader", loader, get_args(Loader))
    with ExitStack() as resources:
        link: Link
        buffers = None
        if port is not None:
            message = "omit {} with {}: a UART board is loaded by its own programmer"
            require(bitstream is None, message, Option("bitstream"), Option("port"))
            link = UartLink(open_serial_port(port, BAUD, timeout, resources))
        else:
            linux.require_zynq()
            use_pynq = loader != "fpga-manager" and linux.has_pynq()
            require(use_pynq or loader != "pynq", "{} needs PYNQ", Option("loader", loader))
            load_bitstream = _make_loader(bitstream, loader, use_pynq)
            memory = linux.PhysicalMemory(resources)
            link = zynq.initialise_fabric(
                memory, linux.read_crystal_hz(), load_bitstream, resources, timeout
            )
            buffers = _allocate_buffers(use_pynq, udmabuf, resources) if dma else None
            # Callbacks run in reverse, so the DMA stops before its buffers are freed.
            resources.callback(zynq.stop_dma, link, timeout)
        board = BoardBackend(network, link, buffers, timeout=timeout)
        board.resources = resources.pop_all()
    weakref.finalize(board, board.resources.close)
    return board


def _make_loader(
    bitstream: str | PathLike[str] | None, loader: Loader, use_pynq: bool
) -> Callable[[], None]:
    """Validate the bitstream's path before any hardware access, and return its load function."""
    if loader == "none":
        return lambda: None
    if bitstream is None:
        raise InputError("set {} to the build's directory, .bit or .bin", Option("bitstream"))
    path = Path(bitstream)
    path = path / "intesn.bit" if path.is_dir() else path
    require(path.suffix in (".bit", ".bin"), f"{path} is not a build directory, a .bit or a .bin")
    path = path if use_pynq else path.with_suffix(".bin")
    message = "there is no {}; copy it from the build, or set {}"
    require(path.is_file(), message, path, Option("bitstream"))
    message = "{} reads a sensor and has no bus, so the processor would hang; build without {}"
    require(not is_sensor_build(path.with_name("report.json")), message, path, Option("input"))
    if use_pynq:
        download = partial(linux.load_with_pynq, path)
    else:
        download = partial(linux.load_with_manager, linux.read_bin(path))

    def load_bitstream() -> None:
        download()
        linux.require_configured()

    return load_bitstream


def is_sensor_build(report_path: Path) -> bool:
    with suppress(OSError, ValueError, AttributeError):
        return bool(json.loads(report_path.read_bytes()).get("sensor"))
    return False


def _allocate_buffers(
    use_pynq: bool, udmabuf: str, resources: ExitStack
) -> tuple[Buffer, Buffer] | None:
    try:
        if use_pynq:
            return linux.allocate_pynq_buffers(resources)
        return linux.map_udmabuf_buffers(udmabuf, resources)
    except DeviceError as error:
        warnings.warn(
            f"{error}, so the DMA has no memory; streaming through the registers, which is slower",
            stacklevel=3,
        )
        return None
