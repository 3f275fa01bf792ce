"""``intesn program``."""

import argparse

from intesn.cli import print_message


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It calls openFPGALoader or iceprog, for the board that the build is for."
    parser.add_argument("directory", nargs="?", default="fpga", metavar="DIR", help="default: fpga")
    parser.add_argument("--flash", action="store_true", help="write the flash, which is persistent")


def run(arguments: argparse.Namespace) -> None:
    from intesn.platforms.program import program_board

    program_board(arguments.directory, flash=arguments.flash, progress=print_message)
