"""Parquet files."""

from pathlib import Path

from pyarrow import parquet

from intesn.data.file_errors import check_unpacked_size, wrap_reader_errors
from intesn.data.layout import Hints, Layout
from intesn.data.schema.table import Table, convert_frame


def read_parquet(path: Path, layout: Layout, hints: Hints) -> Table:
    with wrap_reader_errors("a Parquet"), parquet.ParquetFile(path) as file:
        check_unpacked_size(8 * file.metadata.num_rows * file.metadata.num_columns)
        return convert_frame(file.read().to_pandas(date_as_object=False))
