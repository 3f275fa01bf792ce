"""Image storage (Fig. 5): patches go in as punctured vectors, and come back by correlation."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_sample_images

from bench.paper.experiment import Options, Row, add_legend, create_panels, select_rows
from intesn.network.kernels.loops import run_increments
from intesn.numeric import Floats, Integers
from intesn.training.codes import punctured_code

COLUMNS = ("increments", "neurons", "kappa", "correlation_by_delay", "seeds")
SETTINGS = ((64000, 11), (32000, 8), (16000, 6), (8000, 4))
RECIPES = {"literal": "As in the paper", "scaled": "Increments scaled down"}
SIDE = 12
LEVELS = 32
PATCHES = 40
DELAYS = 6
SCALED_DEVIATION = 2
CREDIT = "From scikit-learn's sample photos (Flickr: danielbuechele, vultilion), CC BY 2.0"


def load_patches() -> Floats:
    """Return random square crops of the photos, as rows of ``SIDE * SIDE * 3`` values in 0..1."""
    rng, photos = np.random.default_rng(0), load_sample_images().images
    patches = []
    for index in range(PATCHES):
        photo, side = photos[index % len(photos)], rng.integers(250, 420)
        top, left = rng.integers(np.subtract(photo.shape[:2], side))
        square = Image.fromarray(photo[top : top + side, left : left + side])
        patches.append(np.asarray(square.resize((SIDE, SIDE), Image.Resampling.BOX)).ravel())
    return np.array(patches, np.float64) / 255


def encode_images(images: Floats, neurons: int, seed: int) -> tuple[Integers, Integers]:
    """Return each image's increment and each value's full vector, without a whole item memory."""
    rng = np.random.default_rng(seed)
    increments = np.zeros((len(images), neurons), np.int16)
    vectors = np.empty((images.shape[1], neurons), np.int8)
    for value, levels in enumerate(np.rint(images.T * (LEVELS - 1)).astype(int)):
        (items,) = punctured_code(neurons, LEVELS, seed=rng).table
        increments += items[levels]
        vectors[value] = items[-1]
    return increments, vectors


def store_images(increments: Integers, kappa: int) -> Integers:
    states = np.empty_like(increments)
    run_increments(increments, kappa, np.zeros_like(increments[0]), states)
    return states


def decode_images(states: Integers, vectors: Integers, images: Floats, delay: int) -> Floats:
    """Row ``t`` is image ``t``, from the state ``delay`` steps after it went in.

    The gain and the offset are fitted on the first half of the images.
    """
    matches = np.roll(states[delay:], -delay, axis=1).astype(np.float32) @ vectors.T
    fit_slice = slice(DELAYS, PATCHES // 2)
    gain, offset = np.polyfit(images[fit_slice].ravel(), matches[fit_slice].ravel(), 1)
    retrieved: Floats = (matches - offset) / gain
    return retrieved


def measure_retrieval(increments: Integers, kappa: int, vectors: Integers, images: Floats) -> Row:
    """Return, by delay, the correlation on the last half of the images, and the last retrieval."""
    states, correlations, pixels = store_images(increments, kappa), [], []
    for delay in range(DELAYS):
        retrieved = decode_images(states, vectors, images, delay)
        test_indices = range(PATCHES // 2, len(retrieved))
        correlations.append(
            np.mean([np.corrcoef(retrieved[t], images[t])[0, 1] for t in test_indices])
        )
        pixels.append(np.rint(255 * retrieved[-1].clip(0, 1)).astype(np.uint8).tobytes().hex())
    return {"correlation_by_delay": correlations, "pixels": pixels}


def run(options: Options) -> list[Row]:
    images, rows = load_patches(), []
    for neurons, kappa in SETTINGS:
        runs_by_recipe: dict[str, list[Row]] = {recipe: [] for recipe in RECIPES}
        for seed in options.iter_seeds(f"images, N={neurons}", full=3, quick=1):
            literal, vectors = encode_images(images, neurons, seed)
            scaled = np.rint(literal * (SCALED_DEVIATION / literal.std())).astype(np.int16)
            runs_by_recipe["literal"].append(measure_retrieval(literal, kappa, vectors, images))
            runs_by_recipe["scaled"].append(measure_retrieval(scaled, kappa, vectors, images))
        for recipe, runs in runs_by_recipe.items():
            correlations = np.mean([run["correlation_by_delay"] for run in runs], axis=0)
            rows.append(
                {
                    "increments": recipe,
                    "neurons": neurons,
                    "kappa": kappa,
                    "correlation_by_delay": correlations.tolist(),
                    "seeds": len(runs),
                    "pixels": runs[0]["pixels"],
                }
            )
    return rows


def plot_figures(rows: list[Row]) -> dict[str, Figure]:
    curves, axes = create_panels(1, len(RECIPES), (9, 3.2), sharey=True)
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(SETTINGS)))
    for panel, (recipe, title) in zip(axes, RECIPES.items(), strict=True):
        for row, colour in zip(select_rows(rows, increments=recipe), colours, strict=True):
            label = rf"N = {row['neurons']:,}, $\kappa$ = {row['kappa']}"
            panel.plot(row["correlation_by_delay"], "o-", color=colour, markersize=4, label=label)
        panel.grid(axis="y", color="0.9")
        panel.set(title=title, xlabel="Delay (images)", ylim=(-0.05, 1))
    axes[0].set_ylabel("Correlation with the original")
    add_legend(curves)
    return {"images": curves} | {
        f"images-{recipe}": _plot_gallery(select_rows(rows, increments=recipe), title)
        for recipe, title in RECIPES.items()
    }


def _plot_gallery(rows: list[Row], title: str) -> Figure:
    """Plot the original images above those retrieved from one state."""
    figure, axes = create_panels(1 + len(SETTINGS), DELAYS, (8, 7))
    retrieved = [np.frombuffer(bytes.fromhex(text), "u1") for row in rows for text in row["pixels"]]
    for panel, pixels in zip(axes, [*load_patches()[: -DELAYS - 1 : -1], *retrieved], strict=True):
        panel.imshow(pixels.reshape(SIDE, SIDE, 3))
        panel.set(xticks=[], yticks=[], frame_on=False)
    for delay in range(DELAYS):
        axes[delay].set_title(f"Delay {delay}")
    names = ["Original", *(f"N = {neurons:,}\n$\\kappa$ = {kappa}" for neurons, kappa in SETTINGS)]
    for panel, name in zip(axes[::DELAYS], names, strict=True):
        panel.set_ylabel(name)
    figure.suptitle(title)
    figure.supxlabel(CREDIT, fontsize="small")
    return figure
