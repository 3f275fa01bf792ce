"""Classify 200 M samples/s on a ZedBoard, which is one sample per cycle.

The directory holds NAME_TRAIN and NAME_TEST, as the UCR Time Series Archive (H. A. Dau et al.)
gives them. Ours is Wafer (R. Olszewski): sensor traces from a chip factory, to be passed or failed.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import ConfusionMatrixDisplay

import intesn
from intesn.design import Design
from intesn.platforms.size import predict_size
from intesn.rtl.core import Core

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory", type=Path)
parser.add_argument("--luts", type=int, default=4000, help="default: %(default)s")
parser.add_argument("--build", action="store_true", help="also build a bitstream, in fpga/")
args = parser.parse_args()

X, y = intesn.load_dataset(min(args.directory.glob("*_TRAIN.*")))
X_test, y_test = intesn.load_dataset(min(args.directory.glob("*_TEST.*")))

budget = intesn.Budget(board="zedboard", rate="200M", max_luts=args.luts)
model = intesn.IntESNClassifier(budget=budget).fit(X, y)
model.save("full_rate.npz")
predicted = model.predict(X_test)
print(f"accuracy {np.mean(predicted == y_test):.2%} on {len(y_test):,} series")

network = model.network_
design = Design(network, lanes=network.neurons)  # A lane per neuron gives a sample per cycle.
core = Core(design)
print(f"{network.neurons} neurons, in {predict_size(design).lut:,} LUTs as predicted")
print(f"cycles per sample: {core.clocks_per_sample}; latency: {core.latency * 5} ns")

figure, (left, right) = plt.subplots(
    1, 2, figsize=(8, 3), width_ratios=[2, 1], layout="constrained"
)
for label in np.unique(y):
    left.plot(X[np.argmax(y == label)], linewidth=1, label=f"class {label}")
left.set(xlabel="sample, one every 5 ns")
left.legend()
ConfusionMatrixDisplay.from_predictions(y_test, predicted, ax=right, cmap="Blues", colorbar=False)
figure.savefig("full_rate.png", dpi=90)

if args.build:
    intesn.build(network, clock_mhz=200, progress=print)
