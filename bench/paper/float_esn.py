"""The conventional and the ring ESN, on reservoirpy: ``x = tanh(rho W x + beta W_in u)``."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from reservoirpy import mat_gen
from reservoirpy.nodes import Reservoir

from intesn.numeric import Floats
from intesn.training.solvers.ridge import RidgeAccumulator, RidgeSolution

Kind = Literal["esn", "ring"]
KINDS: tuple[Kind, ...] = ("esn", "ring")
BATCH_SIZE = 256


def create_reservoir(
    kind: Kind, neurons: int, inputs: int, *, rho: float, beta: float, rng: np.random.Generator
) -> Reservoir:
    """``W`` is a random orthogonal matrix or a cyclic shift, and ``W_in`` is uniform in -1..1."""
    projection = rng.uniform(-1, 1, (neurons, inputs))
    if kind == "esn":
        recurrent = mat_gen.orthogonal(neurons, neurons, seed=rng)
    else:
        recurrent = mat_gen.ring(neurons, neurons)
    return Reservoir(W=rho * recurrent, Win=beta * projection)


def create_sparse_reservoir(neurons: int, *, rho: float, rng: np.random.Generator) -> Reservoir:
    """Create the standard Mackey-Glass reservoir: 1% connectivity and a constant input of 0.2."""
    return Reservoir(
        W=mat_gen.uniform(neurons, neurons, connectivity=0.01, sr=rho, seed=rng),
        Win=rng.uniform(-1, 1, (neurons, 1)),
        bias=0.2 * rng.uniform(-1, 1, neurons),
    )


def compute_last_states(node: Reservoir, cases: Sequence[Floats]) -> Floats:
    """Return the last state of ``node.run`` for each case, batched and in single precision.

    Zeros before a short case leave the state at zero, since these reservoirs have no bias.
    """
    recurrent, projection = node.W.astype(np.float32), node.Win.astype(np.float32)
    states = np.empty((len(cases), node.units), np.float32)
    by_length = np.argsort([len(case) for case in cases])
    for batch in np.split(by_length, range(BATCH_SIZE, len(cases), BATCH_SIZE)):
        steps = np.zeros((len(cases[batch[-1]]), node.input_dim, len(batch)), np.float32)
        for column, index in enumerate(batch):
            steps[-len(cases[index]) :, :, column] = cases[index]
        state = np.zeros((node.units, len(batch)), np.float32)
        for inputs in steps:
            state = recurrent @ state
            state += np.dot(projection, inputs)
            np.tanh(state, out=state)
        states[batch] = state.T
    return states


def fit_readout(states: Floats, targets: Floats, ridge: float) -> RidgeSolution:
    accumulator = RidgeAccumulator()
    accumulator.add_rows(states, targets)
    return accumulator.solve_ridge(ridge)


def apply_readout(readout: RidgeSolution, states: Floats) -> Floats:
    scores: Floats = states @ readout.weights.T + readout.bias
    return scores
