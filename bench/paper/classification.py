"""Classification (Table I, Figs. 6 and 7): test accuracy from the last state, and our default."""

import numpy as np
from matplotlib.figure import Figure

import intesn
from bench.paper import datasets, float_esn
from bench.paper.datasets import Split
from bench.paper.experiment import (
    COLOURS,
    LABELS,
    Options,
    Row,
    add_legend,
    create_panels,
    select_rows,
)
from intesn.errors import InputError
from intesn.network import Encoder, Inputs, Network, Piece, Reference, Tap
from intesn.numeric import Floats, Integers, count_signed_bits
from intesn.training.codes import scatter_code
from intesn.training.fit import fit_network

COLUMNS = (
    *("dataset", "channels", "train", "test", "classes"),
    *("network", "neurons", "accuracy", "accuracy_std", "seeds"),
)
NEURONS = 800
KAPPA = 7
RIDGE = 1.0
LEVELS_PER_UNIT = 200
FLIP = 0.003
WEIGHT_BITS = 12


def get_large_neuron_count(name: str) -> int:
    """Return N for equal memory at 4 bits per neuron. The paper doubles N for Japanese Vowels."""
    return NEURONS * (2 if name == "JapaneseVowels" else 8)


def to_samples(values: Floats) -> Integers:
    return np.rint(LEVELS_PER_UNIT * values).astype(np.int32)


def make_scatter_encoder(cases: list[Floats], neurons: int, seed: int) -> Encoder:
    """Build scatter codes over the levels that ``cases`` span. Other values saturate."""
    samples = to_samples(np.concatenate(cases))
    channels, low, high = samples.shape[1], samples.min(axis=0), samples.max(axis=0)
    levels = int((high - low).max()) + 1
    return Encoder(
        channels=channels,
        input_bits=count_signed_bits(int(low.min()), int(low.max()) + levels),
        levels=levels,
        taps=tuple(Tap(channel=channel, offset=low[channel]) for channel in range(channels)),
        code=scatter_code(
            neurons,
            levels,
            flip=FLIP,
            taps=channels,
            combine="sign" if channels > 1 else "sum",
            seed=seed,
        ),
    )


def train_intesn(train: Split, neurons: int, seed: int) -> Network:
    values = np.concatenate(train.cases)
    gain = np.full(values.shape[1], LEVELS_PER_UNIT)
    classes, class_indices = np.unique(train.labels, return_inverse=True)
    return fit_network(
        make_scatter_encoder(train.cases, neurons, seed),
        KAPPA,
        "last",
        [to_samples(case) for case in train.cases],
        list(class_indices),
        task="classify",
        classes=len(classes),
        ridge=RIDGE,
        weight_bits=WEIGHT_BITS,
        inputs=Inputs(offset=0 * gain, gain=gain, centre=values.mean(0), half_range=values.std(0)),
    )


def measure_accuracy(
    network: str, neurons: int, train: Split, test: Split, seed: int
) -> tuple[float, int]:
    """Return the test accuracy and the neuron count of the trained network."""
    classes = np.unique(train.labels)
    if network == "default":
        classifier = intesn.IntESNClassifier(random_state=seed).fit(train.cases, train.labels)
        return classifier.score(test.cases, test.labels), classifier.network_.neurons
    if network in float_esn.KINDS:
        rng, channels = np.random.default_rng(seed), train.cases[0].shape[1]
        node = float_esn.create_reservoir(network, neurons, channels, rho=0.99, beta=0.25, rng=rng)
        states = float_esn.compute_last_states(node, train.cases)
        readout = float_esn.fit_readout(states, train.labels[:, None] == classes, RIDGE)
        winners = float_esn.apply_readout(
            readout, float_esn.compute_last_states(node, test.cases)
        ).argmax(1)
    else:
        model = train_intesn(train, neurons, seed)
        results = Reference(model).run(Piece(model.to_samples(case)) for case in test.cases)
        winners = np.array([result.winners.item() for result in results])
    return float(np.mean(classes[winners] == test.labels)), neurons


def run(options: Options) -> list[Row]:
    rows: list[Row] = []
    for name, title in datasets.NAMES.items():
        try:
            train, test = datasets.load_splits(name)
        except InputError as error:
            rows.append({"dataset": title, "error": str(error)})
            continue
        for network in LABELS:
            neuron_count = get_large_neuron_count(name) if network == "intesn-large" else NEURONS
            seeds = options.iter_seeds(f"classification, {title}, {network}", full=10, quick=1)
            accuracies, neurons = zip(
                *(measure_accuracy(network, neuron_count, train, test, seed) for seed in seeds),
                strict=True,
            )
            rows.append(
                {
                    "dataset": title,
                    "channels": train.cases[0].shape[1],
                    "train": len(train.cases),
                    "test": len(test.cases),
                    "classes": len(np.unique(train.labels)),
                    "network": network,
                    "neurons": max(neurons),
                    "accuracy": np.mean(accuracies),
                    "accuracy_std": np.std(accuracies),
                    "seeds": len(accuracies),
                }
            )
    return rows


def plot_figures(rows: list[Row]) -> dict[str, Figure]:
    figure, (panel,) = create_panels(1, 1, (9, 3.6))
    titles = list(dict.fromkeys(row["dataset"] for row in rows))
    for index, network in enumerate(LABELS):
        network_rows = select_rows(rows, network=network)
        mean, deviation = (
            100 * np.array([(row["accuracy"], row["accuracy_std"]) for row in network_rows]).T
        )
        x = np.arange(len(titles)) + (index - 2) * 0.16
        panel.bar(x, mean, 0.15, yerr=deviation, color=COLOURS[network], label=LABELS[network])
    panel.set_xticks(range(len(titles)), [title.replace(" ", "\n", 1) for title in titles])
    panel.set(ylabel="Test accuracy (%)", ylim=(0, 102), axisbelow=True)
    seeds = rows[0]["seeds"]
    panel.set_title(f"Mean and standard deviation of {seeds} seeds" if seeds > 1 else "One seed")
    panel.grid(axis="y", color="0.9")
    add_legend(figure)
    return {"classification": figure}
