"""Simulating the fixed-point ESN against its model, on the core's own simulators."""

from collections.abc import Sequence

import numpy as np

from bench.paper import recall
from bench.paper.fixed_esn.model import STATE_BITS, FixedEsn
from intesn.errors import MismatchError
from intesn.hardware.words import WordField, WordFormat
from intesn.numeric import Integers
from intesn.sim.circuit import unpack_signed_values
from intesn.sim.engine import Engine
from intesn.sim.rtl_backend import Measurement

STEP_FORMAT = WordFormat(
    WordField("token", recall.TOKEN_BITS), WordField("free", 1), WordField("last", 1)
)


def check_fixed_esn(
    esn: FixedEsn, engine: Engine, series: Sequence[Integers], stalls: float = 0.0
) -> Measurement:
    """Compare every state, score and winner, and measure the rate and the latency."""
    tokens = np.concatenate(series)
    last = np.isin(np.arange(len(tokens)) + 1, np.cumsum([len(part) for part in series]))
    flags = {"free": 0 * last[:, None], "last": last[:, None]}
    steps = STEP_FORMAT.pack({"token": tokens[:, None], **flags})
    timeout_cycles = int(
        (len(steps) + 1) * (esn.neuron_count + esn.token_count) ** 2 / (1 - stalls)
    )
    trace = engine.stream_steps(steps, frame=False, stalls=stalls, clocks=timeout_cycles)
    if not trace.finished:
        raise MismatchError("the fixed-point ESN stopped before its last result")

    states = np.concatenate([esn.compute_states(part) for part in series])
    scores = esn.compute_scores(states)
    winner_bits = (esn.token_count - 1).bit_length()
    results = WordFormat(WordField("winner", winner_bits), WordField("last", 1)).unpack(
        trace.results[:, :1]
    )
    padded = unpack_signed_values(trace.states, 1, STATE_BITS).reshape(len(tokens), -1)
    comparisons = {
        "states": (padded[:, : esn.neuron_count], states),
        "scores": (unpack_signed_values(trace.scores, 1, esn.sum_bits - esn.shift), scores),
        "winners": (results["winner"], scores.argmax(axis=1)),
        "ends of series": (results["last"], last),
    }
    for name, (observed, expected) in comparisons.items():
        if not np.array_equal(observed.ravel(), expected.ravel()):
            raise MismatchError(f"the fixed-point ESN's {name} differ from its model's")
    return Measurement(
        cycles_per_step=int(np.diff(trace.input_cycles).max()),
        latency_cycles=int(trace.output_cycles[-1] - trace.input_cycles[-1]),
    )
