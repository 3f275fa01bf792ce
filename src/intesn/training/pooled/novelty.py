"""Integer novelty outputs: weighted sums of counts that are near zero for familiar series."""

from dataclasses import dataclass, replace

import numpy as np

from intesn.network import Network, Readout
from intesn.numeric import Floats, Integers, get_signed_range

STD_FLOOR_FRACTION = 0.5  # The floor with which novelty features are standardised.
# Weights are clipped at CLIP_STDS + CLIP_STDS_PER_BIT * weight_bits standard deviations.
CLIP_STDS, CLIP_STDS_PER_BIT = 1.5, 0.4


@dataclass(frozen=True)
class NoveltyOutputs:
    """Integer ``weights`` and ``bias``, whose sums times ``scale`` are the real-valued outputs."""

    weights: Integers
    bias: Integers
    scale: float

    @classmethod
    def from_weights(
        cls, weights: Floats, mean: Floats, readout: Readout, max_threshold: float = 0
    ) -> "NoveltyOutputs":
        """Quantise ``weights @ (features - mean)``, leaving bias range for ``max_threshold``."""
        low, high = get_signed_range(readout.weight_bits)
        limit = (CLIP_STDS + CLIP_STDS_PER_BIT * readout.weight_bits) * np.sqrt(np.mean(weights**2))
        max_bias = 1.25 * (np.abs(weights @ mean).max() + max_threshold)
        scale = float(max(limit / -low, max_bias / (1 << readout.bias_bits - 1))) or 1.0
        rounded = np.rint(weights / scale).clip(low, high).astype(np.int64)
        outputs = cls(rounded, np.zeros(len(rounded), np.int64), scale)
        return outputs.with_threshold(0, mean, readout)

    def with_threshold(self, threshold: float, mean: Floats, readout: Readout) -> "NoveltyOutputs":
        """Set the biases so that at ``mean`` the first output is ``-threshold`` and the rest 0.

        A long window's sums can vary by less than one bias unit. One weight per output therefore
        moves by 1, on the feature whose mean best supplies the fractional part.
        """
        weights, mean = self.weights.copy(), mean.astype(np.float64)
        targets = -threshold / self.scale * (np.arange(len(weights)) == 0)
        deltas = np.where(weights < get_signed_range(readout.weight_bits)[1], 1, -1)
        for row, delta, target in zip(weights, deltas, targets, strict=True):
            errors = np.abs((target - row @ mean - np.append(0, delta * mean) + 0.5) % 1 - 0.5)
            if best := errors.argmin():
                row[best - 1] += delta[best - 1]
        bias = np.rint(targets - weights @ mean).clip(*get_signed_range(readout.bias_bits))
        return NoveltyOutputs(weights, bias.astype(np.int64), self.scale)

    def compute_novelty(self, features: Floats) -> Floats:
        return sum_novelty((features @ self.weights.T.astype(np.float32) + self.bias) * self.scale)

    def append_to_readout(self, network: Network) -> Network:
        readout = network.readout
        weights, bias = np.r_[readout.weights, self.weights], np.r_[readout.bias, self.bias]
        readout = replace(readout, weights=weights, bias=bias, novelty_count=len(self.bias))
        return replace(network, readout=readout)


def sum_novelty(outputs: Floats) -> Floats:
    """Return the first output plus the magnitudes of the others, for each row."""
    return np.asarray(outputs[:, 0] + np.abs(outputs[:, 1:]).sum(axis=1))
