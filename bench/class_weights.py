"""What ``class_weight="auto"`` gains and costs, on synthetic faults and on $INTESN_DATA/ucr.

python -m bench.class_weights
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from intesn import IntESNClassifier
from intesn.numeric import Floats, Mask


def generate_faults(
    case_count: int, fault_fraction: float, seed: int, amplitude: float = 0.7
) -> tuple[Floats, Mask]:
    """Return series of noise and their fault mask. A fault adds a sine of ``amplitude``."""
    rng = np.random.default_rng(seed)
    y = rng.random(case_count) < fault_fraction
    ringing = np.sin(np.arange(40) * 1.3 + rng.uniform(0, 7, (case_count, 1)))
    return rng.normal(size=(case_count, 40)) + amplitude * ringing * y[:, None], y


def evaluate_dataset(directory: Path, class_weight: str | None) -> tuple[float, float, float]:
    """Return the accuracy, the balanced accuracy and the error of the mean confidence."""
    train, test = (
        np.load(directory / f"{directory.name}_{part}.npz") for part in ("TRAIN", "TEST")
    )
    model = IntESNClassifier(class_weight=class_weight).fit(train["X"], train["y"])
    predicted, probabilities = model.predict(test["X"]), model.predict_proba(test["X"])
    argmax_accuracy = np.mean(model.classes_[probabilities.argmax(axis=1)] == test["y"])
    balanced = balanced_accuracy_score(test["y"], predicted)
    return (
        np.mean(predicted == test["y"]),
        balanced,
        abs(probabilities.max(axis=1).mean() - argmax_accuracy),
    )


def main() -> None:
    directories = sorted(
        filter(Path.is_dir, Path(os.environ.get("INTESN_DATA", ""), "ucr").glob("*"))
    )
    if not directories:
        sys.exit("set INTESN_DATA to the directory that holds ucr/")
    warnings.simplefilter("ignore")
    X, y = generate_faults(4000, 0.03, 1, 1)
    for class_weight in None, "auto":
        predicted = (
            IntESNClassifier(class_weight=class_weight)
            .fit(*generate_faults(800, 0.03, 0, 1))
            .predict(X)
        )
        print(
            f"{class_weight}: {predicted[y].mean():.0%} of faults found, "
            f"{predicted[~y].mean():.1%} false alarms"
        )
        accuracy, balanced, calibration_errors = np.transpose(
            [evaluate_dataset(directory, class_weight) for directory in directories]
        )
        print(
            f"  {len(directories)} UCR sets: accuracy {accuracy.mean():.2%}, "
            f"balanced {balanced.mean():.2%}, "
            f"confidence typically {100 * np.median(calibration_errors):.1f} points off",
            flush=True,
        )


if __name__ == "__main__":
    main()
