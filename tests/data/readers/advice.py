"""Helpers that follow the advice of an ``AmbiguityError``, as a user would."""

import pytest

from intesn.data import Layout, read_dataset
from intesn.data.ambiguity import AmbiguityError


def list_readings(path, hints=None, **options):
    """Return the options of each reading of the first question that reading ``path`` raises."""
    with pytest.raises(AmbiguityError) as error:
        read_dataset(path, Layout(**options), hints)
    return [reading.options for reading in error.value.questions[0].readings]


def apply_reading(path, index, hints=None, **options):
    """Read ``path`` with the options of reading ``index`` of its first question."""
    chosen = list_readings(path, hints, **options)[index]
    return read_dataset(path, Layout(**options | chosen), hints)
