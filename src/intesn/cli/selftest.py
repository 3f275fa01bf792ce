"""``intesn selftest``"""

import argparse
from pathlib import Path


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run it on a Zynq board itself, or give the port of a programmed UART board."
    add_option = parser.add_argument
    help_text = "the build (default: %(default)s)"
    add_option("directory", nargs="?", type=Path, default="fpga", metavar="DIR", help=help_text)
    add_option("--port", help="the serial port of a UART board")
    add_option("--loader", default="auto", help="what loads a Zynq's bitstream, as for predict")
    help_text = "the random steps to run (default: %(default)s)"
    add_option("--steps", type=int, default=2000, metavar="N", help=help_text)
    help_text = "the timeout for a reply from the board (default: %(default)s)"
    add_option("--timeout", type=float, default=2, metavar="SECONDS", help=help_text)


def run(arguments: argparse.Namespace) -> None:
    from intesn.driver.selftest import iter_test_report
    from intesn.errors import DeviceError, MismatchError

    options = {name: getattr(arguments, name) for name in ("port", "loader", "timeout")}
    try:
        for line in iter_test_report(arguments.directory, arguments.steps, **options):
            print(line, flush=True)
    except (DeviceError, MismatchError):
        print("FAIL", flush=True)
        raise
    print("PASS")
