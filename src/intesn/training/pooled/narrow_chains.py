"""Chains with 4-bit levels and states, for use behind a front end when block RAM is scarce.

Each bit of a level or a state takes memory from the weights. All neurons share two count
thresholds, which thus need no memory. Taps matter far more, and are cheap with one lane.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from intesn.network import Network, Pooling, RampCode
from intesn.numeric import ceil_div
from intesn.training.budget import NetworkSize
from intesn.training.codes import MAX_TAPS, TapSampler, build_ramp_code
from intesn.training.pooled.chains import ChainNetworkBuilder


@dataclass(frozen=True, kw_only=True)
class NarrowChainConfig:
    levels: int = 16
    kappa: int = 7
    lags: Sequence[int] = 0, 2, 5
    range_factor: float = 1.2
    threshold_std: float = 2  # The spread of ramp thresholds about their tap's median, in levels.
    count_threshold: float = 0.4  # The two count thresholds are plus and minus this times kappa.


class NarrowChainBuilder:
    """Draws as many narrow neurons as ``network`` has, and builds networks from the first ones."""

    config = NarrowChainConfig()

    def __init__(self, network: Network, builder: ChainNetworkBuilder) -> None:
        self._network, self._builder = network, builder
        config, rng, neurons = self.config, builder.rng, network.neurons
        sampler = TapSampler(builder.samples, rng)
        pairs = rng.permutation(list(product(range(network.encoder.channels), config.lags)))
        taps = tuple(
            sampler.fit_tap(channel, lag, config.levels, config.range_factor, builder.config.tail)
            for channel, lag in sorted(pairs[:MAX_TAPS].tolist())
        )
        permutations = [rng.permutation(len(taps)) for _ in range(ceil_div(neurons, len(taps)))]
        tap_indices, sign = np.concatenate(permutations)[:neurons], rng.choice([-1, 1], neurons)
        medians = np.median(sampler.compute_levels(taps, config.levels), axis=1)
        thresholds = medians[tap_indices] + rng.normal(0, config.threshold_std, neurons)
        thresholds = thresholds.clip(1, config.levels - 2)  # An offset then fits five bits.
        code = build_ramp_code(tap_indices, thresholds, sign, 1, config.kappa)
        self._encoder = replace(network.encoder, levels=config.levels, taps=taps, code=code)

    def build_network(self, size: NetworkSize) -> Network:
        code, kappa = self._encoder.code, self._builder.parameters.kappa or self.config.kappa
        assert isinstance(code, RampCode) and self._network.chains
        fields = {name: getattr(code, name)[: size.neurons] for name in ("tap", "sign", "offset")}
        threshold = round(self.config.count_threshold * kappa)
        high = np.repeat([[-threshold], [threshold - 1]], size.neurons, axis=1)
        chains = replace(self._network.chains, counts_edges=(False, False), part=0 * high)
        network = replace(
            self._network,
            encoder=replace(self._encoder, code=replace(code, **fields)),
            kappa=kappa,
            features=Pooling(low=np.full(high.shape, -kappa), high=high, chains=chains),
            readout=self._builder.create_readout(high.size, size.weight_bits),
        )
        return self._builder.trim_for_budget(network, size.block_steps)
