"""Learn how a healthy bearing sounds, and raise an alarm for anything else, on an iCEBreaker.

The directory holds vibration at 48 kHz as 16-bit WAV files, in train/Normal/, test/Normal/ and
test/FAULT/ for each fault. Ours are from the Case Western Reserve University Bearing Data Center.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import intesn

WINDOW = 2048  # 43 ms, or a little more than one turn of the shaft.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory", type=Path)
parser.add_argument("--neurons", type=int, help="default: chosen for the board")
parser.add_argument("--build", action="store_true", help="also build a bitstream, in fpga/")
args = parser.parse_args()

# No fault is seen in training.
healthy, _ = intesn.load_dataset(args.directory / "train" / "Normal")
budget = intesn.Budget(board="icebreaker", rate="48k")
detector = intesn.IntESNDetector(window=WINDOW, budget=budget, neurons=args.neurons).fit(healthy)
detector.save("bearing_alarm.npz")

windows, conditions = intesn.load_dataset(args.directory / "test", window=WINDOW)
scores = -detector.score_samples(windows)  # Above 1 is an alarm.

figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
for condition in np.unique(conditions):
    condition_scores = scores[conditions == condition]
    alarms = condition_scores > 1
    print(f"{condition}: an alarm in {alarms.sum()} of {len(alarms)} windows")
    axes.plot(np.flatnonzero(conditions == condition), condition_scores, ".", label=condition)
axes.axhline(1, color="black", linestyle="--", linewidth=1, label="threshold")
axes.set(xlabel="test window", ylabel="anomaly score", yscale="log")
figure.legend(loc="outside right center")
figure.savefig("bearing_alarm.png", dpi=90)

if args.build:
    # The bitstream reads a Pmod AD1, and lights an LED after three alarms in a row.
    intesn.build(detector.network_, input="spi", hold=3, progress=print)
