"""Name the exercise that a person is doing from a six-axis IMU, on a PYNQ-Z2.

The directory holds train.csv.gz and test.csv.gz: logs at 50 Hz with the columns subject, recording,
time, ax, ay, az, wx, wy, wz and activity. Ours are the smartwatch recordings of D. Burns et al.,
from the package seglearn. README.md shows how to convert them.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import intesn
from intesn.training_files import train_on_file

WINDOW, HOP = 100, 25  # A window lasts two seconds, and a result comes twice a second.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory", type=Path)
parser.add_argument("--neurons", type=int, help="default: chosen for the board")
parser.add_argument("--build", action="store_true", help="also build a bitstream, in fpga/")
args = parser.parse_args()

network = train_on_file(
    args.directory / "train.csv.gz",
    test=args.directory / "test.csv.gz",
    window=WINDOW,
    hop=HOP,
    budget=intesn.Budget(board="pynq-z2", rate=50),
    neurons=args.neurons,
)
intesn.save_model(network, "imu_activity.npz")
print(f"accuracy {network.notes['accuracy']:.1%} on the test windows")

# Play one recording of each exercise as a live stream, which gives a label at every hop.
log = pd.read_csv(args.directory / "test.csv.gz")
log = log[log.subject == log.subject.iloc[0]]
log = log[log.recording.isin(log.groupby("activity").recording.first())].reset_index()
stream = intesn.IntESNClassifier.from_network(network).stream()
labels = stream.feed(log[list(network.channel_names)].to_numpy())
seconds = log.index * network.time_step

figure, (above, below) = plt.subplots(2, sharex=True, figsize=(9, 4), layout="constrained")
above.plot(seconds, log[["ax", "ay", "az"]], linewidth=0.5)
above.set(ylabel="acceleration, g", title="A person who is not in the training data")
below.plot(seconds, log.activity, "s", color="0.85", markevery=HOP, label="true")
below.plot(seconds[WINDOW - 1 :: HOP], labels, ".", color="C3", markersize=3, label="predicted")
below.set(xlabel="seconds")
below.legend()
figure.savefig("imu_activity.png", dpi=90)

if args.build:
    intesn.build(network, progress=print)
