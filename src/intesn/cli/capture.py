"""``intesn capture``"""

import argparse
from pathlib import Path

from intesn.cli import print_message


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The board must hold a bitstream of intesn build --input i2s|spi --capture."
    add_option = parser.add_argument
    add_option("--port", required=True, help="the board's serial port")
    add_option("--seconds", type=float, required=True, metavar="S", help="the time to record")
    add_option("-o", "--out", type=Path, required=True, metavar="FILE.wav", help="a new file")


def run(arguments: argparse.Namespace) -> None:
    from intesn.driver.capture import capture_wav

    print_message("Recording {:g} s from {}", arguments.seconds, arguments.port)
    header = capture_wav(arguments.port, arguments.out, seconds=arguments.seconds)
    channels = "mono" if header.channel_count == 1 else "stereo"
    print_message("Saved {}: {}, {:,} samples/s", arguments.out, channels, header.sample_rate)
