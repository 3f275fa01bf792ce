"""The integer model of the fixed-point ESN, and its training."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.paper import recall
from intesn.numeric import Integers, ceil_div, count_signed_bits, get_signed_range
from intesn.training.solvers.quantisation import quantise_readout
from intesn.training.solvers.ridge import RidgeAccumulator

WEIGHT_BITS = 6
STATE_BITS = 7
TANH_BITS = 10
UNIT = get_signed_range(STATE_BITS)[1]  # The integer state that represents 1.0.
CLIPPED_DEVIATIONS = 3.5


@dataclass(frozen=True, eq=False)
class FixedEsn:
    """``x = tanh[clip(recurrent @ x + UNIT * inputs[:, token] >> shift)]``, from zero.

    The scores are ``readout @ x + UNIT * bias >> shift``, and the lowest index wins a tie.
    ``tanh`` is indexed in two's complement.
    """

    recurrent: Integers
    inputs: Integers
    readout: Integers
    bias: Integers
    tanh: Integers
    shift: int

    @property
    def neuron_count(self) -> int:
        return len(self.recurrent)

    @property
    def token_count(self) -> int:
        return len(self.readout)

    @cached_property
    def sum_bits(self) -> int:
        """The accumulator width, which covers these constant weights and the table's index."""
        rows = np.concatenate([self.recurrent, self.readout])
        max_sum = int(np.abs(rows).sum(axis=1).max() + (1 << WEIGHT_BITS - 1)) * UNIT
        return max(count_signed_bits(-max_sum, max_sum), self.shift + TANH_BITS)

    def build_weight_rom(self, lanes: int) -> Integers:
        """``[address, lane]``: for each pass, a column for each token and then for each neuron."""
        reservoir = np.hstack([self.inputs, self.recurrent])
        readout = np.hstack([np.tile(self.bias[:, None], self.token_count), self.readout])
        rows: Integers = np.concatenate(
            [
                np.pad(part, [(0, ceil_div(len(part), lanes) * lanes - len(part)), (0, 0)])
                for part in (reservoir, readout)
            ]
        )
        return rows.reshape(-1, lanes, rows.shape[1]).swapaxes(1, 2).reshape(-1, lanes)

    def compute_states(self, tokens: Integers) -> Integers:
        states = np.empty((len(tokens), self.neuron_count), np.int32)
        state = np.zeros(self.neuron_count, np.int32)
        # The sums stay below 2 ** 24, where single precision is exact and BLAS is quick.
        recurrent, index_range = self.recurrent.astype(np.float32), get_signed_range(TANH_BITS)
        for t, token in enumerate(tokens):
            total = (recurrent @ state.astype(np.float32)).astype(np.int32)
            index = total + UNIT * self.inputs[:, token] >> self.shift
            states[t] = state = self.tanh[index.clip(*index_range)]
        return states

    def compute_scores(self, states: Integers) -> Integers:
        scores: Integers = states @ self.readout.T + UNIT * self.bias >> self.shift
        return scores


def train_fixed_esn(neurons: int, delay: int, step_count: int, seed: int = 0) -> FixedEsn:
    """Round the recall experiment's ESN, and train its readout on the rounded reservoir."""
    rng = np.random.default_rng(seed)
    float_reservoir = recall.create_float_reservoir("esn", neurons, rng)
    scale = get_signed_range(WEIGHT_BITS)[1] / (CLIPPED_DEVIATIONS * float_reservoir.W.std())
    shift = int(np.log2(scale)) - 1  # The tanh table has two or more entries per state.
    index = np.fft.fftfreq(1 << TANH_BITS) * (1 << TANH_BITS)
    untrained = FixedEsn(
        recurrent=_quantise_weights(float_reservoir.W * scale),
        inputs=_quantise_weights(float_reservoir.Win * scale),
        readout=np.zeros((recall.TOKENS, neurons), np.int32),
        bias=np.zeros(recall.TOKENS, np.int32),
        tanh=np.rint(UNIT * np.tanh((index + 0.5) * 2**shift / (scale * UNIT))).astype(np.int32),
        shift=shift,
    )
    tokens = rng.integers(recall.TOKENS, size=step_count)
    accumulator = RidgeAccumulator()
    targets = np.eye(recall.TOKENS)[np.roll(tokens, delay)]
    accumulator.add_rows(
        untrained.compute_states(tokens)[recall.WARMUP :], targets[recall.WARMUP :]
    )
    readout = quantise_readout(accumulator.solve_ridge(), WEIGHT_BITS, heads=1).readout
    return replace(untrained, readout=readout.weights, bias=_quantise_weights(readout.bias / UNIT))


def _quantise_weights(values: Integers) -> Integers:
    weights: Integers = np.rint(values).clip(*get_signed_range(WEIGHT_BITS)).astype(np.int32)
    return weights
