"""Runs ``intesn`` commands in a board's interpreter, for ``test_board_environment``.

It reads a JSON list of argument lists from stdin, and prints each command's exit code and output.
With the arguments ROOT and DESCRIPTOR, it first mocks PYNQ: the driver's files are under ROOT,
the DMA's memory is the file ROOT/ddr, and each register access goes to the test's simulator.
"""

import contextlib
import io
import json
import sys
from importlib.machinery import ModuleSpec
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from intesn.cli import main


def install_mock_pynq(root, connection):
    from intesn.driver import linux

    def call_simulator(method, *arguments):
        connection.send((method, arguments))
        return connection.recv()

    class RemotePage:
        def __init__(self, descriptor, address, size):
            self.address = address

        def __getitem__(self, index):
            return np.uint32(call_simulator("read_word", self.address + 4 * index))

        def __setitem__(self, index, word):
            call_simulator("write_word", self.address + 4 * index, int(np.uint32(word)))

    class SharedBuffer(np.memmap):
        invalidate = freebuffer = np.memmap.flush

    def allocate_buffer(shape, dtype):
        offset = offsets.pop()
        buffer = SharedBuffer(root / "ddr", dtype, "r+", offset, shape)
        buffer.device_address = int((root / "ddr_base").read_text()) + offset
        return buffer

    def load_bitstream():
        offsets[:] = (root / "ddr").stat().st_size // 2, 0
        call_simulator("apply_reset")

    offsets = []
    linux.ROOT, linux.map_words = root, RemotePage
    sys.modules["pynq"] = SimpleNamespace(
        __spec__=ModuleSpec("pynq", None),
        allocate=allocate_buffer,
        Bitstream=lambda path: SimpleNamespace(download=load_bitstream),
    )


def run_command(argv):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        return [main(argv), output.getvalue()]


if __name__ == "__main__":
    if sys.argv[1:]:
        install_mock_pynq(Path(sys.argv[1]), Connection(int(sys.argv[2])))
    json.dump([run_command(argv) for argv in json.load(sys.stdin)], sys.stdout)
