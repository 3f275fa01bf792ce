"""The resources that a netlist uses, in total and by module, and where they are placed."""

import re
from collections.abc import Callable
from dataclasses import replace

from intesn.errors import BuildError, Option
from intesn.platforms.boards import Board
from intesn.platforms.flow.netlist import BEL, MODULES, Cell, Netlist
from intesn.platforms.flow.toolchain import Toolchain
from intesn.platforms.reports import Placement, Resources, Usage
from intesn.platforms.reports.resources import RESOURCE_KINDS


def _make_usage(board: Board, lut: int, ff: int, ram_count: int, dsp: int = 0) -> Usage:
    rams = {board.family.ram_field: ram_count / board.family.rams_per_tile}
    return Usage(lut=lut, ff=ff, dsp=dsp, **rams)


def make_resources(board: Board, lut: int, ff: int, ram_count: int) -> Resources:
    """Return the counts beside the board's capacity, with block RAM in the family's unit."""
    capacity = board.capacity
    available = _make_usage(board, capacity.lut, capacity.ff, capacity.bram18, capacity.dsp)
    return Resources(**vars(_make_usage(board, lut, ff, ram_count)), available=available)


def require_fit(resources: Resources, board: Board) -> None:
    for kind in RESOURCE_KINDS:
        used, available = getattr(resources, kind), getattr(resources.available, kind)
        if used and used > available:
            template = (
                "the design does not fit the {}: it needs {:,} {} of {:,}. Use fewer {}, a larger "
                "{}, or a model with fewer neurons or narrower weights."
            )
            options = Option("lanes"), Option("board")
            raise BuildError(template, board.name, used, kind.upper(), available, *options)


def count_resources(netlist: Netlist, toolchain: Toolchain) -> Resources:
    """Count a netlist's cells. After placement, two functions in one physical LUT count as one."""
    modules = netlist.get_modules_by_cell()

    def list_owners(has_resource: Callable[[Cell], bool]) -> list[str]:
        sites = {
            toolchain.get_lut_site(cell["attributes"].get(BEL, name)): modules[name]
            for name, cell in reversed(netlist.cells.items())
            if has_resource(cell)
        }
        return list(sites.values())

    luts, ffs, rams = map(list_owners, [toolchain.has_lut, toolchain.has_ff, toolchain.has_ram])
    usages = {
        name: _make_usage(toolchain.board, luts.count(name), ffs.count(name), rams.count(name))
        for name in MODULES
        if name in modules.values()
    }
    return replace(make_resources(toolchain.board, len(luts), len(ffs), len(rams)), modules=usages)


def extract_placement(netlist: Netlist, toolchain: Toolchain) -> Placement:
    modules = netlist.get_modules_by_cell()
    cells = [
        (modules[name], int(tile[1]), int(tile[2]))
        for name, cell in netlist.cells.items()
        if (toolchain.has_lut(cell) or toolchain.has_ff(cell) or toolchain.has_ram(cell))
        and (tile := re.match(r"X(\d+)/?Y(\d+)", cell["attributes"][BEL]))
    ]
    sizes = toolchain.grid_sizes
    known_sizes = (sizes[prefix] for prefix in sizes if toolchain.board.part.startswith(prefix))
    used_size = 1 + max(x for _, x, _ in cells), 1 + max(y for _, _, y in cells)
    return Placement.from_cells(cells, *next(known_sizes, used_size))
