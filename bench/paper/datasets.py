"""The seven data sets of the paper's Table I."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import intesn
from intesn.errors import InputError
from intesn.numeric import Floats

# The paper's name for each of the archive's data sets.
NAMES = {
    "SwedishLeaf": "Swedish Leaf",
    "DistalPhalanxOutlineAgeGroup": "Distal Phalanx",
    "ECG200": "ECG",
    "Wafer": "Wafer",
    "CharacterTrajectories": "Character Trajectories",
    "SpokenArabicDigits": "Spoken Arabic Digits",
    "JapaneseVowels": "Japanese Vowels",
}


@dataclass(frozen=True, eq=False)
class Split:
    """``(time, channels)`` cases, and their labels."""

    cases: list[Floats]
    labels: NDArray[Any]


def load_splits(name: str) -> tuple[Split, Split]:
    """Load the training and the test cases, from ``INTESN_DATA`` or else through aeon."""
    train, test = (_load_local(name, part) for part in ("TRAIN", "TEST"))
    if train is None or test is None:
        train, test = (_load_with_aeon(name, part) for part in ("train", "test"))
    # The archive has swapped this set's halves since the paper, which trains on 139 cases.
    if name == "DistalPhalanxOutlineAgeGroup" and len(train.cases) > len(test.cases):
        return test, train
    return train, test


def _load_local(name: str, part: str) -> Split | None:
    directory = os.environ.get("INTESN_DATA")
    paths = (
        sorted(Path(directory, "datasets", name).glob(f"{name}_{part}.ts*")) if directory else []
    )
    if not paths:
        return None
    cases, labels = intesn.load_dataset(paths[0])
    return Split([np.reshape(case, (len(case), -1)) for case in cases], np.asarray(labels))


def _load_with_aeon(name: str, part: str) -> Split:
    try:
        from aeon.datasets import load_classification

        cases, labels = load_classification(name, split=part)
    except (ImportError, OSError, ValueError) as error:
        raise InputError(
            f"{name} is not in $INTESN_DATA/datasets/{name}/, and aeon could not fetch it "
            f"({error}); put {name}_TRAIN.ts and {name}_TEST.ts there"
        ) from error
    return Split([case.T for case in cases], labels)
