"""The plan of the ring core, which updates every neuron in each step."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from intesn.errors import MismatchError
from intesn.hardware.plans.base import MIN_RAM_ROWS, PAPER_LIMITS, CorePlan, PresetLimits
from intesn.hardware.weight_image import WEIGHT_WORD_BITS, pack_words, split_bit_planes
from intesn.network import Network
from intesn.numeric import Integers, ceil_div, count_index_bits, count_signed_bits

TABLE_INPUTS = 6  # The address width of a table of baked products: one 7-series LUT per bit.
SMALL_NETWORK_NEURONS = 64  # From this size, memories in registers cost more than they gain.


@dataclass(eq=False)
class RingPlan(CorePlan):
    """A step takes ``rows`` cycles. Neuron ``lane * rows + row`` is in that lane and row."""

    circuit = "intesn.rtl.ring.core:RingCore"
    cost_model = "intesn.rtl.ring.cost:estimate_cost"
    presets: ClassVar[Mapping[str, PresetLimits]] = {
        "compact": PAPER_LIMITS,
        "fastest": PresetLimits(lut=15_000, ff=20_000, bram18=200),  # For a build of minutes.
    }
    network: Network
    lanes: int
    baked: bool

    @staticmethod
    def supports_network(network: Network) -> bool:
        return network.chains is None

    @property
    def steps_per_cycle(self) -> Fraction:
        window, hop = self.network.window or 1, self.network.hop or 1
        return Fraction(1, ceil_div(window * self.rows, hop))

    @property
    def mean_step_cycles(self) -> float:
        return self.rows

    def count_cycles(self, step_count: int) -> int:
        return step_count * self.rows

    @property
    def uses_block_ram(self) -> bool:
        return self.rows >= MIN_RAM_ROWS

    @property
    def is_preset_candidate(self) -> bool:
        return self.uses_block_ram or self.network.neurons < SMALL_NETWORK_NEURONS

    @property
    def feature_bits(self) -> int:
        return 1 if self.network.pooling else self.state_bits

    @property
    def features_per_table(self) -> int:
        """The number of features that fit in a product table's address, beside the row."""
        return max(TABLE_INPUTS - count_index_bits(self.rows), 0) // self.feature_bits

    @property
    def baking_obstacle(self) -> str | None:
        if self.rows == 1 or self.features_per_table:
            return None
        return f"they need more than {self.lanes} lanes"

    @property
    def row_sum_bits(self) -> int:
        return count_signed_bits(*self.network.sum_bounds(self.lanes))

    @property
    def weight_row_bits(self) -> int:
        """The number of weight bits that the readout reads per cycle."""
        readout, feature_count = self.network.readout, self.network.features_per_neuron * self.lanes
        return readout.weight_bits * feature_count * readout.outputs

    @property
    def bank_count(self) -> int:
        """The number of weight memories, each of which supplies two words per cycle."""
        return ceil_div(self.weight_row_bits, 2 * WEIGHT_WORD_BITS)

    @property
    def bias_word_count(self) -> int:
        readout = self.network.readout
        return ceil_div(readout.bias_bits * readout.outputs, WEIGHT_WORD_BITS)

    @property
    def bank_address_bits(self) -> int:
        return count_index_bits(2 * self.rows)

    @property
    def weight_address_bits(self) -> int:
        return self.bank_address_bits + count_index_bits(self.bank_count + self.bias_word_count)

    def split_rows(self, values: Integers) -> Integers:
        """Split a last axis of neurons into ``(rows, lanes)``, padded with zeros."""
        padding = [(0, 0)] * (values.ndim - 1) + [(0, self.lanes * self.rows - values.shape[-1])]
        padded = np.pad(values, padding)
        return padded.reshape(*values.shape[:-1], self.lanes, self.rows).swapaxes(-1, -2)

    def split_weights(self) -> Integers:
        """Return the weights with the axes ``(output, feature, row, lane)``."""
        weights = self.network.readout.weights
        return self.split_rows(weights.reshape(len(weights), -1, self.network.neurons))

    def pack_weights(self) -> Integers:
        """Return the words of each bank. Words ``2 * row`` and ``2 * row + 1`` serve that row.

        A row's bits are ordered by output, feature, lane and weight bit, the last varying fastest.
        """
        planes = split_bit_planes(self.split_weights(), self.network.readout.weight_bits)
        words = pack_words(planes.transpose(3, 1, 2, 4, 0).reshape(self.rows, -1), multiple=2)
        return words.reshape(self.rows, -1, 2).swapaxes(0, 1).reshape(self.bank_count, -1)

    def pack_biases(self) -> Integers:
        """Return the words that hold the biases, ordered by bit and then by output."""
        planes = split_bit_planes(self.network.readout.bias, self.network.readout.bias_bits)
        return pack_words(planes.reshape(1, -1)).ravel()

    def build_weight_image(self) -> tuple[Integers, Integers]:
        bases = np.arange(self.bank_count + self.bias_word_count) << self.bank_address_bits
        weight_addresses = bases[: self.bank_count, None] + np.arange(2 * self.rows)
        addresses = np.concatenate([weight_addresses.ravel(), bases[self.bank_count :]])
        return addresses, np.concatenate([self.pack_weights().ravel(), self.pack_biases()])

    def decode_states(self, probe_rows: Integers) -> Integers:
        if len(probe_rows) % self.rows:
            raise MismatchError("the circuit stopped within a step")
        # The probe emits the rows of a step in descending order.
        steps = probe_rows.reshape(-1, self.rows, self.lanes)[:, ::-1]
        return steps.swapaxes(1, 2).reshape(-1, self.rows * self.lanes)[:, : self.network.neurons]
