"""Package pins: LVCMOS33 inputs and outputs with no register in the I/O block.

A pin has three sites with the same coordinates: the pad, the input logic and the output logic.
"""

import re

from intesn.errors import BuildError
from intesn.platforms.flow.netlist import Netlist

PAD, INPUT_LOGIC, OUTPUT_LOGIC = "IOB", "ILOGIC", "OLOGIC"
PIN_ATTRIBUTE = "intesn_pin"
STANDARD = "LVCMOS33"
_SINGLE_ENDED = "LVCMOS12_LVCMOS15_LVCMOS18_LVCMOS25_LVCMOS33"
# The features of each buffer type, by site. The logic sites are configured as pass-throughs.
FEATURES: dict[str, dict[str, tuple[str, ...]]] = {
    "IBUF": {
        PAD: (
            "LVCMOS25_LVCMOS33_LVTTL.IN",
            f"{_SINGLE_ENDED}_LVDS_25_LVTTL_SSTL135_SSTL15_TMDS_33.IN_ONLY",
            "PULLTYPE.NONE",
        ),
        INPUT_LOGIC: ("ZINV_D",),
    },
    "OBUF": {
        PAD: (
            "LVCMOS33_LVTTL.DRIVE.I12_I8",
            f"{_SINGLE_ENDED}_LVTTL_SSTL135_SSTL15.SLEW.SLOW",
            "PULLTYPE.NONE",
        ),
        OUTPUT_LOGIC: ("OMUX.D1", "OQUSED", "OSERDES.DATA_RATE_TQ.BUF"),
    },
}
# nextpnr versions differ in the drive strength that they set. Newer ones follow Vivado's default.
EQUIVALENT_FEATURES = {"LVCMOS33_LVTTL.DRIVE.I12_I16": "LVCMOS33_LVTTL.DRIVE.I12_I8"}
_CONSTRAINT = re.compile(r"set_property (\w+) (\w+) \[get_ports \{(.*)\}\]")


def get_sibling_site(pad: str, prefix: str) -> str:
    """Return the name of the site of type ``prefix`` that belongs to the same pin as ``pad``."""
    return pad.replace(PAD, prefix)


def attach_package_pins(netlist: Netlist, constraints: str) -> None:
    """Store each I/O buffer's pin as an attribute, so that sign-off does not rely on nextpnr."""
    properties = {(port, key): value for key, value, port in _CONSTRAINT.findall(constraints)}
    ports = netlist.get_ports_by_net()
    for cell in netlist.cells.values():
        if cell["type"] in FEATURES:
            port = ports[cell["connections"]["I" if cell["type"] == "IBUF" else "O"][0]]
            if properties[port, "IOSTANDARD"] != STANDARD:
                raise BuildError(f"the open flow has only {STANDARD} pins, and {port} is not one")
            cell["attributes"][PIN_ATTRIBUTE] = properties[port, "LOC"]
