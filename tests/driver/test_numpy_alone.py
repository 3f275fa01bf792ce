"""The install that a board gets, from a data file to predictions."""

import os
import pty
import select
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import serial

from intesn.hardware.design import Design
from intesn.network import Piece, Reference, save_model
from intesn.rtl.bus import UartSystem
from intesn.sim.amaranth_pins import AmaranthPins
from intesn.sim.examples import random_network
from intesn.sim.serial_port import SerialPort

PROJECT = Path(__file__).parents[2]


def build_wheel(directory):
    """Build from a copy of the sources, since setuptools writes beside them."""
    source = directory / "source"
    for name in "src", "rtl", "sim", "platforms":
        ignored = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(PROJECT / name, source / name, symlinks=True, ignore=ignored)
    for name in "pyproject.toml", "setup.py", "README.md", "build_fpga.py":
        shutil.copy(PROJECT / name, source)
    options = "--no-deps", "--no-index", "--no-build-isolation", "--quiet", "-w", directory
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, source], check=True)
    (wheel,) = directory.glob("*.whl")
    return wheel


def install_without_dependencies(directory):
    """Return a directory that holds only intesn, numpy and pyserial."""
    site = directory / "site"
    shutil.unpack_archive(build_wheel(directory), site, "zip")
    for module in np, serial:
        package = Path(module.__file__).parent
        for part in package.parent.glob(f"{package.name}*"):
            (site / part.name).symlink_to(part)
    return site


def test_predict_runs_on_a_board_with_numpy_and_pyserial_alone(tmp_path):
    site = install_without_dependencies(tmp_path)
    design = Design(random_network(0, neurons=4, features="last", bias_bits=1), lanes=2)
    cases = np.random.default_rng(0).integers(-32, 32, (8, 6))
    save_model(design.network, tmp_path / "model.npz")
    np.save(tmp_path / "cases.npy", cases)
    board = SerialPort(AmaranthPins(UartSystem(design, 4e6)), 4e6)
    board_end, host_end = pty.openpty()
    command = "predict", "model.npz", "cases.npy", "--rows", "cases"
    backend_options = "--backend", "board", "--port", os.ttyname(host_end), "--timeout", "120"

    with subprocess.Popen(
        [sys.executable, "-S", "-m", "intesn", *command, *backend_options],
        cwd=tmp_path,
        env={"PYTHONPATH": str(site)},
        stdout=subprocess.PIPE,
    ) as host:
        while host.poll() is None:
            if select.select([board_end], [], [], 0.05)[0]:
                board.write(os.read(board_end, 4096))
                os.write(board_end, board.read(4096))
        printed = host.stdout.read().split()
    os.close(board_end)
    os.close(host_end)

    results = Reference(design.network).run(Piece(case[:, None]) for case in cases)
    expected = [result.winners.item() for result in results]
    assert host.returncode == 0 and len(set(expected)) > 1
    assert list(map(int, printed)) == expected
