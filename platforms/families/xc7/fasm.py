"""Conversion between FASM features and configuration bits."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from intesn.errors import BuildError, Option
from intesn.numeric import Integers
from intesn.platforms.families.xc7.xray import FRAME_BITS, Database

_LINE = re.compile(
    r"""\s*(?:
        (?P<tile>\w+)\.(?P<feature>[\w.]+)
        (?:\[(?:(?P<high>\d{1,4}):)?(?P<low>\d{1,4})\])?
        (?:\s*=\s*(?:(?P<width>\d{1,4})?'(?P<base>[bodh]))?(?P<digits>[0-9a-fA-F_]{1,4000}))?
    \s*)?(?:\{[^{}]*\}\s*)?(?:\#.*)?""",
    re.VERBOSE | re.ASCII,
)
_BASES = {"b": 2, "o": 8, "d": 10, "h": 16, None: 10}

# Maps tile name to feature name to a non-zero value. Bit i of the value is FEATURE[i].
Features = dict[str, dict[str, int]]


def _set_feature(features: Features, tile: str, name: str, value: int) -> None:
    tile_features = features.setdefault(tile, {})
    tile_features[name] = tile_features.get(name, 0) | value


def parse_fasm(lines: Iterable[str]) -> Features:
    features: Features = {}
    for line_number, line in enumerate(lines, 1):
        try:
            if not (match := _LINE.fullmatch(line)):
                raise ValueError("invalid FASM syntax")
            tile, feature, high, low, width, base, digits = match.groups()
            if not tile:
                continue
            value = int(digits.replace("_", ""), _BASES[base]) if digits else 1
            low_index = int(low or 0)
            bit_count = int(high or low_index) - low_index + 1
            if bit_count < 1 or value >> min(bit_count, int(width or bit_count)):
                raise ValueError("the value does not fit its bit range")
        except ValueError as error:
            raise BuildError(f"FASM line {line_number} ({line[:80]!r}): {error}") from None
        if value:
            _set_feature(features, tile, feature, value << low_index)
    return features


def _iter_enabled_features(features: Features) -> Iterator[tuple[str, str, int]]:
    """Yield the tile, name and bit index of each enabled feature."""
    for tile, tile_features in features.items():
        for name, value in tile_features.items():
            yield from ((tile, name, i) for i in range(value.bit_length()) if value >> i & 1)


def _iter_stepdown_features(
    features: Features, database: Database
) -> Iterator[tuple[str, str, int]]:
    """Yield STEPDOWN for each bank that has a low-voltage pin, and for its unused pins."""
    pin_tiles = (tile for tile in features if "IOB33" in tile)
    sites = [(tile, *name.partition(".")[::2]) for tile in pin_tiles for name in features[tile]]
    in_use = {(tile, site) for tile, site, _ in sites}
    for clock_row, pins in database.iter_banks():
        settings = {s for tile, site, s in sites if "STEPDOWN" in s and (tile, site) in pins}
        for setting in settings:
            yield clock_row, "STEPDOWN", 0
            yield from ((t, f"{site}.{setting}", 0) for t, site in pins if (t, site) not in in_use)


def assemble_bits(features: Features, database: Database) -> set[int]:
    """Return the positions of the set bits. Raises BuildError for a bad or conflicting feature."""
    required = parse_fasm(database.read_required_features())
    bits: dict[int, bool] = {}
    for source in (
        _iter_enabled_features(features),
        _iter_enabled_features(required),
        _iter_stepdown_features(features, database),
    ):
        for tile, feature, index in source:
            try:
                settings = database.get_settings(tile, feature, index)
            except KeyError:
                raise BuildError(
                    "the Project X-Ray database has no feature {}; use another {} or update it",
                    f"{tile}.{feature}[{index}]",
                    Option("seed"),
                ) from None
            for position, value in settings:
                if bits.setdefault(position, value) != value:
                    template = "FASM feature {}.{} conflicts with an earlier one; use another {}"
                    raise BuildError(template, tile, feature, Option("seed"))
    return {position for position, value in bits.items() if value}


def decode_bits(bits: set[int], database: Database) -> tuple[Features, Integers]:
    """Return the features that ``bits`` enable, and the set bits that belong to no feature.

    A feature that sets no bit is a default, and is omitted.
    """
    addresses, bit_offsets = np.divmod(np.fromiter(bits, np.int64, len(bits)), FRAME_BITS)
    used_addresses = np.unique(addresses)
    # Row 0 represents every empty frame. The doubled width absorbs the overhang of half tiles.
    frame_rows = np.zeros(1 << 24, np.int16)
    frame_rows[used_addresses] = 1 + np.arange(len(used_addresses))
    frames = np.zeros((1 + len(used_addresses), 2 * FRAME_BITS), bool)
    frames[frame_rows[addresses], bit_offsets] = True
    unexplained = frames.copy()

    groups = defaultdict(list)
    for tile in database.tiles:
        for tile_type, block, address, shift in database.get_segments(tile):
            groups[tile_type, block].append((tile, address, shift))
    features: Features = {}
    for (tile_type, block), members in groups.items():
        if not (table := database.get_bit_table(tile_type, block)):
            continue
        tiles, *origins = zip(*members, strict=True)
        first_frames, shifts = np.array(origins)[:, :, None]
        terms = [(i, *setting) for i, settings in enumerate(table.values()) for setting in settings]
        feature_ids, offset, value = np.array(terms).T
        offsets, column = np.unique(offset, return_inverse=True)
        rows, columns = (
            frame_rows[first_frames + offsets // FRAME_BITS],
            shifts + offsets % FRAME_BITS,
        )
        # A feature is enabled if all the bits that it sets are 1 and all that it clears are 0.
        signs = sparse.csr_array((2 * value - 1, (column, feature_ids)))
        scores = (sparse.csr_array(frames[rows, columns]).astype(np.int64) @ signs).tocoo()
        is_enabled = (scores.data > 0) & (
            scores.data == np.bincount(feature_ids, value)[scores.col]
        )
        hit_tiles, hit_features = scores.row[is_enabled], scores.col[is_enabled]
        matches = sparse.csr_array(
            (np.ones(len(hit_features)), (hit_tiles, hit_features)), shape=scores.shape
        )
        explained = (matches @ (signs > 0).T).nonzero()
        unexplained[rows[explained], columns[explained]] = False
        names = list(table)
        for tile_index, feature in zip(hit_tiles.tolist(), hit_features.tolist(), strict=True):
            name, index = names[feature]
            _set_feature(features, tiles[tile_index], name, 1 << index)
    rows, bit_offsets = unexplained.nonzero()
    return features, used_addresses[rows - 1] * FRAME_BITS + bit_offsets
