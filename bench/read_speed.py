"""Time and memory to read a log of about 100 MB, in several spellings.

python bench/read_speed.py
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from intesn import load_dataset

ROW_COUNT = 1_400_000
BLOCK_ROWS = 10_000
SPELLINGS = ("numeric time", "ISO dates", "European, with gaps")


def write_log(path: Path, spelling: str) -> None:
    rng = np.random.default_rng(0)
    values = [",".join(f"{value:.5f}" for value in row) for row in rng.normal(size=(BLOCK_ROWS, 6))]
    with path.open("w") as file:
        for start in range(0, ROW_COUNT, BLOCK_ROWS):
            steps = np.arange(start, start + BLOCK_ROWS)
            times = steps / 100
            if spelling != "numeric time":
                times = np.datetime64("2024-01-31", "ms") + 10 * steps
            label = ("walk", "run", "sit")[start // BLOCK_ROWS % 3]
            text = "" if start else "time,ax,ay,az,gx,gy,gz,label\n"
            rows = zip(times.astype(str), values, strict=True)
            text += "".join(f"{timestamp},{row},{label}\n" for timestamp, row in rows)
            if spelling.startswith("European"):
                text = (
                    text.replace(",", ";").replace(".", ",").replace("2024-01-31T", "31.01.2024 ")
                )
                text = text.replace(f";{values[7].split(',')[0].replace('.', ',')};", ";;")
            file.write(text)


def measure_read(path: str) -> None:
    start = time.process_time()
    windows, _ = load_dataset(path, window=128, hop=16)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{len(windows):,} windows in {time.process_time() - start:.1f} s of CPU, {peak_mb:.0f} MB"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "log.csv"
        for spelling in SPELLINGS:
            write_log(path, spelling)
            print(f"{spelling}, {path.stat().st_size / 1e6:.0f} MB: ", end="", flush=True)
            subprocess.run([sys.executable, "-W", "ignore", __file__, path], check=True)


if __name__ == "__main__":
    measure_read(sys.argv[1]) if sys.argv[1:] else main()
