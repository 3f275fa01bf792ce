"""MATLAB's ``.mat`` files. Version 7.3 is HDF5, and needs pymatreader."""

import math
from contextlib import suppress
from pathlib import Path

from scipy.io import matlab

from intesn.data.ambiguity import AmbiguityError, Reading
from intesn.data.dataset import Dataset, Values
from intesn.data.file_errors import check_unpacked_size, wrap_reader_errors
from intesn.data.layout import Hints, Layout
from intesn.data.readers.variables import convert_variables, flatten_variables
from intesn.data.schema.table import Table


def read_matlab(path: Path, layout: Layout, hints: Hints) -> Dataset | Table:
    with wrap_reader_errors("a MATLAB"):
        try:
            # whosmat raises TypeError for a file that holds an object.
            with suppress(TypeError):
                check_unpacked_size(8 * sum(math.prod(x[1]) for x in matlab.whosmat(path)))
        except NotImplementedError:
            variables, has_objects = _read_version_7_3(path), False
        else:
            content = matlab.loadmat(path, simplify_cells=True)
            plain = {k: v for k, v in content.items() if not isinstance(v, matlab.MatlabOpaque)}
            variables, has_objects = dict(flatten_variables(plain)), len(plain) < len(content)
    if has_objects and not (layout.variables or hints.training_layout.variables):
        names = tuple(name for name, array in variables.items() if array.size > 1)
        raise AmbiguityError(
            "it holds a MATLAB object, such as a table or timeseries, that only MATLAB can read; "
            "save its data as plain arrays",
            *[Reading("only the plain arrays", variables=names)] * bool(names),
        )
    return convert_variables(variables, layout, hints)


def _read_version_7_3(path: Path) -> dict[str, Values]:
    from pymatreader import read_mat

    from intesn.data.readers.hdf5 import open_hdf5

    with open_hdf5(path):
        # pymatreader returns the fields in hash order, which differs between runs.
        return dict(sorted(flatten_variables(read_mat(path)), key=lambda item: item[0]))
