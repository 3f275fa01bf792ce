"""``intesn sweep``."""

import argparse
import sys
from pathlib import Path
from typing import Any

from intesn.cli import data_options, print_message
from intesn.cli.report import add_format_options
from intesn.errors import BuildError, InputError
from intesn.network.settings import list_file_tasks
from intesn.platforms.boards import BOARDS

_AXIS_DEFAULTS = {
    "neurons": "100,200,300, or 256,1024,4096 with --data",
    "kappa": "the model's own",
    "weight_bits": "the model's own",
    "lanes": "4,8,16",
}
_SETTINGS = *_AXIS_DEFAULTS, "board", "build", "seed", "jobs", "dask", "task", "window", "hop"


def parse_int_list(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no data, it sweeps the paper's sequence-recall benchmark."
    grid = parser.add_argument_group("the grid", "Each takes a list: 4,8,16 or 4 8 16.")
    axis: dict[str, Any] = {
        "type": parse_int_list,
        "nargs": "+",
        "action": "extend",
        "metavar": "A,B",
    }
    for name, default in _AXIS_DEFAULTS.items():
        flag = f"--{name.replace('_', '-')}"
        grid.add_argument(flag, default=[], help=f"default: {default}", **axis)
    add_option = parser.add_argument
    add_option("--data", type=Path, metavar="TRAIN_FILE", help="score on a held-out part of this")
    data_options.add_scoring_options(parser)
    add_option("--task", choices=list_file_tasks(), help="as for intesn train")
    add_option("--window", type=int, metavar="W", help="as for intesn train")
    add_option("--hop", type=int, metavar="H", help="as for intesn train")
    add_option("--board", choices=BOARDS, default="zedboard", help="default: %(default)s")
    add_option("--build", action="store_true", help="build each design, which takes minutes each")
    add_option("--seed", type=int, default=0, metavar="S", help="for training and placement")
    workers = parser.add_mutually_exclusive_group()
    workers.add_argument("--jobs", type=int, metavar="J", help="default: all cores; 1 for builds")
    workers.add_argument("--dask", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    data_options.add_plot_option(parser, "the Pareto plot here (default: %(default)s)")
    parser.set_defaults(plot=Path("intesn-sweep.png"))
    add_format_options(parser)
    data_options.add_data_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from intesn.data import Layout
    from intesn.platforms.reports.file import to_json, write_csv
    from intesn.sweep import sweep, to_rows
    from intesn.sweep.display import plot_sweep, print_sweep
    from intesn.training_files import Training, read_for_training

    plot = data_options.get_plot_output(arguments)
    data_options.check_outputs([plot], [arguments.data, arguments.test])
    settings = {name: getattr(arguments, name) for name in _SETTINGS}
    settings |= {
        name: [value for part in settings[name] for value in part] for name in _AXIS_DEFAULTS
    }
    file, layout = arguments.data, data_options.build_layout(arguments)
    if not file and (arguments.test or layout != Layout()):
        raise InputError("--test and the options for reading a table need --data")
    data = file and read_for_training(file, layout, arguments.task, arguments.window)
    if arguments.test:
        job = Training(data, task=arguments.task, window=arguments.window, hop=arguments.hop)
        settings["test"] = job.read_test(arguments.test, layout)
    points = sweep(data, progress=print_message, **settings)
    if arguments.json:
        sys.stdout.write(to_json(to_rows(points)))
    elif arguments.csv:
        write_csv(to_rows(points), sys.stdout)
    else:
        print_sweep(points)
    if all(point.problem for point in points):
        raise BuildError(f"no design of the sweep can be built: {points[0].problem}")
    plot_sweep(points, arguments.plot)
    print_message(f"The plot is in {arguments.plot}")
