"""Writing a 7-series bitstream from its bits, reading it back, and converting it for Linux."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from numba import njit

from intesn.errors import BuildError
from intesn.numeric import Integers
from intesn.platforms.families.xc7.tools import Xc7Tools
from intesn.platforms.families.xc7.xray import FRAME_BITS, FRAME_WORDS, WORD_BITS

SYNC_WORD = bytes.fromhex("AA995566")
PREAMBLE_BYTES = 13  # Header fields follow, each with a letter, a length and a value.
CRC_POLYNOMIAL = 0x82F63B78  # CRC-32C.
FRAME_DATA_REGISTER, COMMAND_REGISTER = 2, 4
RESET_CRC_COMMAND, WRITE_CRC_HEADER = 7, 0x30000001


def _format_frames(bits: set[int]) -> str:
    frames: defaultdict[int, list[int]] = defaultdict(lambda: [0] * FRAME_WORDS)
    for position in bits:
        address, offset = divmod(position, FRAME_BITS)
        frames[address][offset // WORD_BITS] |= 1 << offset % WORD_BITS
    return "".join(
        f"0x{address:08X} " + ",".join(f"0x{word:08X}" for word in words) + "\n"
        for address, words in sorted(frames.items())
    )


def parse_bit_listing(listing: str) -> set[int]:
    """Return the bit positions in the output of ``bitread -y``."""
    return {
        int(frame, 16) * FRAME_BITS + int(word) * WORD_BITS + int(bit)
        for frame, word, bit in re.findall(r"bit_([0-9a-f]{8})_(\d{3})_(\d\d)", listing)
    }


def _read_payload(bit_file: Path) -> bytes:
    fields = bit_file.read_bytes()[PREAMBLE_BYTES:]
    while fields[:1] in (b"a", b"b", b"c", b"d"):
        fields = fields[3 + int.from_bytes(fields[1:3], "big") :]
    size, payload = int.from_bytes(fields[1:5], "big"), fields[5:]
    if fields[:1] != b"e" or size != len(payload) or size % 4 or SYNC_WORD not in payload:
        raise BuildError(f"{bit_file} is not a whole bitstream. Is the disk full?")
    return payload


def write_bin(bit_file: Path) -> None:
    """Write the ``.bin`` for Linux's FPGA manager, which has no header and swapped bytes."""
    words = np.frombuffer(_read_payload(bit_file), ">u4")
    bit_file.with_suffix(".bin").write_bytes(words.astype("<u4").tobytes())


@njit(cache=True)
def _update_crc(crc: int, register: int, words: Integers) -> int:
    """Shift in each word from its lowest bit, followed by the five bits of its register address."""
    for word in words:
        state = crc ^ (register << WORD_BITS | word)
        for _ in range(WORD_BITS + 5):
            state = state >> 1 ^ CRC_POLYNOMIAL * (state & 1)
        crc = state
    return crc


def add_crc_checks(bit_file: Path) -> None:
    """Make the FPGA reject a corrupted download.

    xc7frames2bit resets the CRC at the two points after the frames where Vivado checks it.
    """
    content = bytearray(bit_file.read_bytes())
    _, _, packets = _read_payload(bit_file).partition(SYNC_WORD)
    words = np.frombuffer(content, ">u4", offset=len(content) - len(packets))
    index, crc, register, has_frames = 0, 0, 0, False
    while index < len(words):
        header = int(words[index])
        # A long packet follows an empty short packet, which names its register.
        is_short = header >> 29 == 1
        register = header >> 13 & 0x1F if is_short else register
        payload = words[index + 1 : index + 1 + (header & (0x7FF if is_short else 0x7FFFFFF))]
        if register == COMMAND_REGISTER and payload.tolist() == [RESET_CRC_COMMAND]:
            if has_frames:
                words[index : index + 2] = WRITE_CRC_HEADER, crc
            crc = 0
        else:
            crc = _update_crc(crc, register, payload.astype(np.int64))
        has_frames |= register == FRAME_DATA_REGISTER
        index += 1 + len(payload)
    bit_file.write_bytes(content)


def read_bits(bit_file: Path, part: str, tools: Xc7Tools, directory: Path) -> set[int]:
    """Return the positions of the set bits, as Project X-Ray's own reader finds them."""
    listing = directory / f"{bit_file.stem}.bits"
    options = [f"--part_file={tools.database / part / 'part.yaml'}", "-z", "-y", "-o", listing.name]
    tools.bitread.run([*options, bit_file.absolute()], directory / "bitread.log")
    return parse_bit_listing(listing.read_text())


def write_bitstream(bits: set[int], bit_file: Path, part: str, tools: Xc7Tools) -> set[int]:
    """Write the ``.bit`` and the ``.bin`` beside it. Return the bits as read back."""
    directory, frames_file = bit_file.parent, bit_file.with_suffix(".frames")
    frames_file.write_text(_format_frames(bits))
    options = [f"--part_file={tools.database / part / 'part.yaml'}", f"--part_name={part}"]
    options += [f"--frm_file={frames_file.name}", f"--output_file={bit_file.name}"]
    tools.frames_to_bit.run(options, directory / "frames.log")
    add_crc_checks(bit_file)
    write_bin(bit_file)
    readback = read_bits(bit_file, part, tools, directory)
    if differences := bits ^ readback:
        raise BuildError(
            f"the bitstream, read back, differs from its FASM in {len(differences):,} bits. "
            "Check the versions of xc7frames2bit and its database, and that the disk is not full."
        )
    return readback
