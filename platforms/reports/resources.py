"""The resources that a design uses, and its floor plan."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from itertools import zip_longest
from string import ascii_letters

EMPTY_TILE = "."


@dataclass(frozen=True, kw_only=True)
class Usage:
    """An amount of each kind of resource.

    Attributes:
        lut: Physical LUTs, as Vivado counts them: two functions in one LUT are one.
        bram36: 36-kbit block RAM tiles of an AMD part. A RAMB18 is half a tile.
        ebr: The block RAMs of any other part, which has no ``bram36``.
    """

    lut: float | None = None
    ff: float | None = None
    bram36: float | None = None
    dsp: float | None = None
    ebr: float | None = None

    def __post_init__(self) -> None:
        for kind in RESOURCE_KINDS:
            amount = getattr(self, kind)
            if amount is not None and amount < 0:
                raise ValueError(f"{kind} cannot be {amount}")
            if isinstance(amount, float) and amount.is_integer():
                object.__setattr__(self, kind, int(amount))


RESOURCE_KINDS = tuple(kind.name for kind in fields(Usage))


@dataclass(frozen=True, kw_only=True)
class Resources(Usage):
    """The whole design's usage.

    Attributes:
        available: The resources of the device.
        share: The usage as a fraction of ``available``. It is derived from the other fields.
        modules: Usage by instance. A ``/`` in a name separates an instance from its parent.
    """

    available: Usage = Usage()
    share: Usage = Usage()
    modules: dict[str, Usage] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        pairs = {
            kind: (getattr(self, kind), getattr(self.available, kind)) for kind in RESOURCE_KINDS
        }
        known = {kind: pair for kind, pair in pairs.items() if pair[0] is not None and pair[1]}
        fractions = {kind: used / available for kind, (used, available) in known.items()}
        object.__setattr__(self, "share", Usage(**fractions))


@dataclass(frozen=True, kw_only=True)
class Placement:
    """The floor plan as text: a string for each row of the device, a character for each tile.

    Attributes:
        legend: The module that each character stands for. ``.`` is an empty tile.
        rows: The rows from the top, without trailing empty tiles and trailing empty rows.
        width, height: The device's size in tiles.
    """

    legend: dict[str, str]
    rows: tuple[str, ...]
    width: int = 0
    height: int = 0

    @classmethod
    def from_cells(
        cls, cells: Iterable[tuple[str, int, int]], width: int, height: int
    ) -> "Placement":
        """Assign each tile to the module with the most cells in it.

        ``cells`` are ``(module, x, y)`` on a grid of ``width`` by ``height``, with y = 0 on top.
        """
        tiles: defaultdict[tuple[int, int], Counter[str]] = defaultdict(Counter)
        for module, x, y in cells:
            tiles[x, y][module] += 1
        owners = {tile: counts.most_common(1)[0][0] for tile, counts in tiles.items()}
        modules = sorted(set(owners.values()))
        symbols = dict(zip(modules, ascii_letters[: len(modules)], strict=True))
        grid = [[EMPTY_TILE] * width for _ in range(height)]
        for (x, y), module in owners.items():
            grid[y][x] = symbols[module]
        text = "\n".join("".join(row).rstrip(EMPTY_TILE) for row in grid)
        return cls(
            legend={symbol: module for module, symbol in symbols.items()},
            rows=tuple(text.rstrip().splitlines()),
            width=width,
            height=height,
        )

    def trim_to_used_tiles(self) -> "Placement":
        """Remove the empty rows and columns, such as those of the interconnect."""
        used = [row for row in self.rows if row.strip(EMPTY_TILE)]
        columns = zip_longest(*used, fillvalue=EMPTY_TILE)
        used_columns = [column for column in columns if set(column) != {EMPTY_TILE}]
        rows = tuple(map("".join, zip(*used_columns, strict=True)))
        return Placement(legend=self.legend, rows=rows, width=len(used_columns), height=len(rows))
