"""HDF5 files. Each dataset, field of a compound dataset and attribute is a variable."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from intesn.data.dataset import Dataset
from intesn.data.file_errors import check_unpacked_size, wrap_reader_errors
from intesn.data.layout import Hints, Layout
from intesn.data.readers.variables import Variables, convert_variables, flatten_variables
from intesn.data.schema.table import Table
from intesn.errors import require


@contextmanager
def open_hdf5(path: Path) -> Iterator[dict[str, Any]]:
    """Yield each group and dataset by its dotted path, after checking their total size."""
    with h5py.File(path, "r") as file:
        nodes: dict[str, Any] = {"": file}
        file.visititems(lambda name, node: nodes.update({name.replace("/", "."): node}))
        datasets = [node for node in nodes.values() if isinstance(node, h5py.Dataset)]
        check_unpacked_size(
            sum((node.size or 0) * max(8, node.dtype.itemsize) for node in datasets)
        )
        is_external = any(node.external or node.is_virtual for node in datasets)
        require(not is_external, "it refers to data in other files; copy the data into it")
        yield nodes


def read_hdf5(path: Path, layout: Layout, hints: Hints) -> Dataset | Table:
    variables: Variables = {}
    with wrap_reader_errors("an HDF5"), open_hdf5(path) as nodes:
        for name, node in nodes.items():
            require(
                "pandas_type" not in node.attrs,
                "it is a pandas store, which may hold pickles; save the frame with to_parquet",
            )
            if isinstance(node, h5py.Dataset):
                variables.update(flatten_variables(node[()], name))
            attributes = flatten_variables(dict(node.attrs), name)
            variables.update(
                item for item in attributes if item[1].size == 1 or item[1].dtype.kind == "U"
            )
    return convert_variables(variables, layout, hints)
