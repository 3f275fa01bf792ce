"""Packing weights into the words of a core's weight port."""

import numpy as np

from intesn.numeric import Integers, ceil_div

WEIGHT_WORD_BITS = 18  # The width of one block RAM port.


def split_bit_planes(values: Integers, bit_count: int) -> Integers:
    """Return the two's complement bits of ``values`` along a new first axis, lowest first."""
    return np.stack([(values >> bit & 1).astype(np.uint8) for bit in range(bit_count)])


def pack_words(bits: Integers, multiple: int = 1) -> Integers:
    """Pack each row of ``bits`` into words, padded with zeros to a ``multiple`` of words."""
    word_count = ceil_div(bits.shape[1], multiple * WEIGHT_WORD_BITS) * multiple
    padded = np.pad(bits, [(0, 0), (0, word_count * WEIGHT_WORD_BITS - bits.shape[1])])
    bit_values = 1 << np.arange(WEIGHT_WORD_BITS)
    words: Integers = padded.reshape(len(bits), word_count, WEIGHT_WORD_BITS) @ bit_values
    return words
