"""The paper's sequence recall. ``intesn.training.recall`` trains it on generated tokens."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from intesn.data import Dataset, Layout, TargetKind
from intesn.data.file_errors import prefix_errors_with_path
from intesn.data.model_input import read_tokens
from intesn.errors import require
from intesn.inference.predictions import Predictions
from intesn.inference.predictor import Predictor
from intesn.network import Network
from intesn.network.settings import RecallSettings
from intesn.tasks.base import Task, gather_inputs


class RecallTask(Task):
    name = "recall"
    kind = TargetKind.NONE

    def read_dataset(
        self, network: Network, path: Path, layout: Layout, **options: bool
    ) -> Dataset:
        with prefix_errors_with_path(path):
            return read_tokens(path, layout, network.encoder.levels)

    def label_rows(self, network: Network, rows: Predictions) -> Predictions:
        return replace(rows, names=[f"delay {delay}" for delay in _get_delays(network)])

    def predict_with_truth(self, predictor: Predictor, dataset: Dataset) -> Predictions:
        """Score only the steps that have an earlier token at every delay."""
        delays = np.array(_get_delays(predictor.network))
        require(len(delays), "the model does not record its delays")
        rows = self.predict(predictor, dataset)
        rows = rows.select_rows(rows.steps >= delays.max())
        require(len(rows.values), f"a score needs a series of at least {delays.max() + 1} steps")
        return replace(rows, y_true=gather_inputs(dataset, rows, delays)[:, :, 0].astype(np.int64))


TASK = RecallTask()


def _get_delays(network: Network) -> tuple[int, ...]:
    delays = network.get_settings(RecallSettings).delays
    return delays if len(delays) == network.readout.head_count else ()
