"""Reading of data files and directories into series. Arrays and archives need only numpy."""

from intesn.data.dataset import Dataset
from intesn.data.layout import Hints, Layout, TargetKind
from intesn.data.reading import load_dataset, read_dataset

__all__ = ["Dataset", "Hints", "Layout", "TargetKind", "load_dataset", "read_dataset"]
