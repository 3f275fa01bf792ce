"""The contents of the ring core's ROMs, indexed as ``table[address, field]``."""

from collections.abc import Iterator

import numpy as np

from intesn.hardware.plans.ring import RingPlan
from intesn.network import Pooling, RampCode, TableCode
from intesn.numeric import Integers, count_index_bits
from intesn.rtl.common.ramp import compute_ramp_constants


def _split_rows(plan: RingPlan, values: Integers) -> Integers:
    """Split neurons into rows and lanes. The padding repeats the last neuron, to widen no field."""
    last_neuron = values[..., -1:]
    return plan.split_rows(values.astype(np.int32) - last_neuron) + last_neuron[..., None]


def _get_row_padding(plan: RingPlan) -> list[tuple[int, int]]:
    """Return the ``np.pad`` widths that extend the middle axis, of rows, to a power of two."""
    return [(0, 0), (0, (1 << count_index_bits(plan.rows)) - plan.rows), (0, 0)]


def build_item_table(plan: RingPlan, code: TableCode, tap: int) -> Integers:
    """Return one field per lane, at the address ``level << row_bits | row``."""
    items = _split_rows(plan, code.table[tap])
    return np.pad(items, _get_row_padding(plan), "edge").reshape(-1, plan.lanes)


def build_ramp_table(plan: RingPlan, code: RampCode) -> tuple[list[list[int]], Integers]:
    """Return each lane's taps, and for each row each lane's tap select, falling flag and offset."""
    neuron_fields = np.stack([code.neuron_taps, *compute_ramp_constants(code)])
    table = _split_rows(plan, neuron_fields).transpose(1, 2, 0)
    lane_taps = []
    for lane in range(plan.lanes):
        taps, table[:, lane, 0] = np.unique(table[:, lane, 0], return_inverse=True)
        lane_taps.append(taps.tolist())
    return lane_taps, table.reshape(plan.rows, -1)


def build_threshold_table(plan: RingPlan, pooling: Pooling) -> Integers:
    """Return, for each row, the low and the high threshold of each count of each lane."""
    thresholds = _split_rows(plan, np.stack([pooling.low, pooling.high]))
    return thresholds.transpose(2, 1, 3, 0).reshape(plan.rows, -1)


def iter_product_tables(plan: RingPlan) -> Iterator[tuple[range, Integers]]:
    """Yield groups of a row's features, each with its partial sum of every output, bias included.

    A table's address is the row, with the group's features above it, and fits one LUT's inputs.
    """
    readout, bits = plan.network.readout, plan.feature_bits
    weights = plan.split_weights().transpose(1, 3, 2, 0).reshape(-1, plan.rows, len(readout.bias))
    weights = np.pad(weights, _get_row_padding(plan)).astype(np.int64)
    for start in range(0, len(weights), plan.features_per_table):
        indices = range(len(weights))[start : start + plan.features_per_table]
        patterns = np.arange(1 << bits * len(indices))[:, None] >> bits * np.arange(len(indices))
        features = patterns % (1 << bits)
        if not plan.network.pooling:
            features -= features >> bits - 1 << bits  # States are two's complement.
        table = np.tensordot(features, weights[indices], 1)
        table[:, plan.rows - 1] += readout.bias * (start == 0)
        yield indices, table.reshape(-1, readout.outputs)
