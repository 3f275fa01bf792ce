"""A design's routing as a forest of nodes, and its Elmore delays."""

import re
from typing import NamedTuple

import numpy as np

from intesn.numeric import Floats, Integers
from intesn.platforms.families.xc7.fasm import Features
from intesn.platforms.families.xc7.readback.device import NO_INDEX, NS_PER_OHM_FEMTOFARAD, Device

# A clock buffer's pip conducts only with this feature of its tile.
CLOCK_ENABLES = {
    r"CLK_BUFG_BUFGCTRL(\d+)_O\..*": r"BUFGCTRL.BUFGCTRL_X0Y\1.IN_USE",
    r"CLK_HROW_CK_HCLK_OUT_L(\d+)\..*": r"BUFHCE.BUFHCE_X0Y\1.IN_USE",
    r"CLK_HROW_CK_HCLK_OUT_R(\d+)\..*": r"BUFHCE.BUFHCE_X1Y\1.IN_USE",
    r".*\.(CLK_HROW_R_CK_GCLK\d+|CLK_HROW_CK_IN_[LR]\d+|HCLK_CMT_CCIO\d)": r"\1_ACTIVE",
    r"HCLK_LEAF.*\.(HCLK_CK_BUFHCLK\d+)": r"ENABLE_BUFFER.\1",
}
MAX_ROUTE_PIPS = 256  # Only a loop is longer.


class Forest(NamedTuple):
    """One entry per used node. ``tile`` and ``pip`` connect it to its ``parent`` entry."""

    node: Integers
    parent: Integers
    tile: Integers
    pip: Integers

    def group_by_depth(self) -> list[Integers]:
        """Return the entries at each depth, roots first. Entries in or below a loop are omitted."""
        by_parent = self.parent.argsort(kind="stable")
        first = self.parent[by_parent].searchsorted(np.arange(len(self.node) + 1))
        levels = [by_parent[: first[0]]]
        while (counts := first[levels[-1] + 1] - first[levels[-1]]).any():
            starts = np.repeat(first[levels[-1]] - counts.cumsum() + counts, counts)
            levels.append(by_parent[starts + np.arange(len(starts))])
        return levels

    def mask_ancestors(self, entries: Integers) -> Integers:
        """Return a mask of ``entries`` and all their ancestors."""
        mask = np.zeros(len(self.node), bool)
        while len(entries):
            mask[entries] = True
            entries = self.parent[entries]
            entries = np.unique(entries[(entries != NO_INDEX) & ~mask[entries]])
        return mask

    def compute_delays(self, device: Device, root_resistance: Floats) -> Floats:
        """Return the Elmore delay from the root to each entry, at the four corners.

        ``root_resistance`` is the resistance of the site pin that drives each root, or else 0.
        """
        pips, levels, has_pip = device.pips, self.group_by_depth(), self.parent != NO_INDEX
        capacitance = device.node_capacitance[self.node].astype(float)
        load = capacitance.copy()
        for level in levels[:0:-1]:
            pip = self.pip[level]
            upstream_load = np.where(pips.buffered[pip], pips.capacitance[pip], load[level])
            np.add.at(load, self.parent[level], upstream_load)
        driver = np.where(has_pip, pips.resistance[self.pip], root_resistance)
        rc_product = driver * load + device.node_resistance[self.node] * (load - capacitance / 2)
        delays: Floats = pips.delay[self.pip] * has_pip[:, None]
        delays += NS_PER_OHM_FEMTOFARAD * rc_product[:, None]
        for level in levels[1:]:
            delays[level] += delays[self.parent[level]]
        return delays


class Switches:
    """The pip that drives each node, and the root node of each node's route."""

    def __init__(self, device: Device, features: Features) -> None:
        self._device = device
        pips, enabled = device.pips, []
        for name, tile_features in features.items():
            tile_pips = device.get_tile_type(tile := device.tile_index[name]).pips
            enabled += [
                (tile, tile_pips[feature])
                for feature in tile_features
                if feature in tile_pips and not pips.fixed[tile_pips[feature]]
            ]
        tiles, enabled_pips = np.array(enabled, int).reshape(-1, 2).T
        self._driven = device.get_node(tiles, pips.sink[enabled_pips])
        self._tile, self._pip = device.fixed_tile.copy(), device.fixed_pip.copy()
        self._tile[self._driven], self._pip[self._driven] = tiles, enabled_pips
        # A pip conflicts if the assignment above overwrote it with another pip.
        conflicts = (self._tile[self._driven] != tiles) | (self._pip[self._driven] != enabled_pips)
        self.shorts = [
            f"{device.tile_names[tile]}.{device.pip_names[pip]}"
            for tile, pip in zip(tiles[conflicts], enabled_pips[conflicts], strict=True)
        ]
        self._disable_idle_clock_buffers(features)
        driven = np.flatnonzero(self._pip != NO_INDEX)
        self._parent = np.arange(device.node_count, dtype=np.int32)
        self._parent[driven] = device.get_node(self._tile[driven], pips.source[self._pip[driven]])
        self.root = self._parent
        for _ in range(MAX_ROUTE_PIPS.bit_length()):
            self.root = self.root[self.root]

    def _disable_idle_clock_buffers(self, features: Features) -> None:
        device = self._device
        is_clock_tile = np.char.find(device.tile_kinds, "CLK") >= 0
        for node in np.flatnonzero(is_clock_tile[self._tile] & (self._pip != NO_INDEX)):
            tile_features = features.get(device.tile_names[self._tile[node]], {})
            for pattern, enable in CLOCK_ENABLES.items():
                match = re.fullmatch(pattern, device.pip_names[self._pip[node]])
                if match and match.expand(enable) not in tile_features:
                    self._pip[node] = NO_INDEX

    def build_forest(self, sinks: Integers) -> Forest:
        """Return the routes to ``sinks``, plus every other enabled pip, since each adds load."""
        used, frontier = np.zeros(self._device.node_count, bool), np.append(sinks, self._driven)
        while len(frontier):
            used[frontier] = True
            frontier = self._parent[frontier]
            frontier = frontier[~used[frontier]]
        nodes = np.flatnonzero(used)
        pips = self._pip[nodes]
        parents = np.where(pips == NO_INDEX, NO_INDEX, nodes.searchsorted(self._parent[nodes]))
        return Forest(nodes, parents, self._tile[nodes], pips)
