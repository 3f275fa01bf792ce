"""National Instruments' TDMS files. Each channel is a variable, in its scaled unit."""

from pathlib import Path

from nptdms import TdmsFile

from intesn.data.dataset import Dataset
from intesn.data.file_errors import check_unpacked_size, wrap_reader_errors
from intesn.data.layout import Hints, Layout
from intesn.data.readers.variables import Variables, convert_variables, flatten_variables
from intesn.data.schema.table import Table


def read_tdms(path: Path, layout: Layout, hints: Hints) -> Dataset | Table:
    variables: Variables = {}
    with wrap_reader_errors("a TDMS"), TdmsFile.open(path) as file:
        channels = [item for group in file.groups() for item in group.channels() if len(item)]
        check_unpacked_size(8 * sum(map(len, channels)))
        has_one_group = len({channel.group_name for channel in channels}) == 1
        for channel in channels:
            name = channel.name if has_one_group else f"{channel.group_name}.{channel.name}"
            variables.update(flatten_variables(channel[:], name))
            # LabVIEW writes an increment of 1 for a waveform whose timing was never set.
            if (increment := channel.properties.get("wf_increment", 1)) != 1:
                variables.update(flatten_variables({"wf_increment": increment}, name))
    return convert_variables(variables, layout, hints)
