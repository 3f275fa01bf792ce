"""Loading a build's bitstream into its board, with openFPGALoader or iceprog."""

import os
import shutil
import subprocess
from pathlib import Path

from intesn.errors import DeviceError, InputError, Option, require
from intesn.platforms.boards import Board, Programmer, find_board
from intesn.platforms.flow.process import Progress
from intesn.platforms.reports import read_report


def _find_command(programmer: Programmer, flash: bool) -> list[str]:
    commands = [["openFPGALoader", "-b", programmer.board_name, *["-f"] * flash]]
    if programmer.flash_tool and flash:
        commands.insert(0, [programmer.flash_tool])
    for name, *options in commands:
        if path := shutil.which(name):
            return [path, *options]
    raise DeviceError(
        f"programming needs {' or '.join(command[0] for command in commands)} on PATH. "
        "On Debian or Ubuntu, run: apt install openfpgaloader"
    )


def program_board(
    directory: str | os.PathLike[str] = "fpga",
    *,
    flash: bool = False,
    board: str | Board | None = None,
    progress: Progress = lambda message: None,
) -> None:
    """Load the bitstream in the output ``directory`` of a build into the attached board.

    Args:
        flash: Write the board's flash memory, so that the bitstream survives a power cycle.
        board: The ``Board`` of the build, if it is not one of ``BOARDS``.
        progress: A function such as ``print``, which receives instructions for the user.

    Raises:
        InputError: The directory has no bitstream, or the board cannot be programmed this way.
        DeviceError: The programmer is not installed, or it failed.
    """
    directory = Path(directory)
    require(directory.is_dir(), "there is no build directory at {}", directory)
    report = read_report(directory)
    if not (board := board or report.board):
        raise InputError(f"{directory} holds reports that name no board")
    board = find_board(board)
    template = "{} was built for the {}, but the {} has the {}"
    require(report.part == board.part, template, directory, report.part, board.name, board.part)
    bitstream = directory / board.create_toolchain().output_files[0]
    template = "{} has no bitstream, because the build stopped at the stage {!r}"
    require(report.timing.met, template, directory, report.stage)
    require(bitstream.is_file(), "{} is missing; build again", bitstream)
    if (programmer := board.programmer) is None:
        raise InputError(f"the {board.name} defines no programmer; load {bitstream} yourself")
    template = "the flash of the {} cannot be written over JTAG; leave out {}"
    require(programmer.can_flash or not flash, template, board.name, Option("flash", True))

    flash = flash or not programmer.can_load_sram
    command = [*_find_command(programmer, flash), str(bitstream.absolute())]
    if programmer.setup:
        progress(programmer.setup)
    progress(f"Writing {bitstream} to the {'flash' if flash else 'SRAM'} of the {board.name}")
    if status := subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
        raise DeviceError(
            f"{Path(command[0]).name} failed with status {status}. Check that a {board.name} with "
            f"the {board.part} is connected and powered, and that you have permission to use its "
            f"USB device. {programmer.setup}".strip()
        )
    if report.processor:
        progress("The core stays idle until the driver on the board's processor starts it")
    elif not flash:
        progress("The FPGA keeps the bitstream until its power is removed")
