"""Sign-off of a finished bitstream: equivalence and static timing, from its bits alone."""

from collections.abc import Mapping

from intesn.errors import MismatchError, Option
from intesn.platforms.families.xc7.fasm import decode_bits
from intesn.platforms.families.xc7.readback.cells import RoutedDesign, get_part_name, get_site_name
from intesn.platforms.families.xc7.readback.device import Device
from intesn.platforms.families.xc7.readback.equivalence import Equivalence
from intesn.platforms.families.xc7.readback.package_pins import PIN_ATTRIBUTE
from intesn.platforms.families.xc7.readback.timer import Timer
from intesn.platforms.families.xc7.xray import FRAME_BITS
from intesn.platforms.flow.netlist import Netlist
from intesn.platforms.reports import Timing

REGISTER_TYPES = ("FD", "RAMB", "PS7")


def _make_mismatch_error(difference: str) -> MismatchError:
    return MismatchError(
        "the bitstream differs from the synthesised netlist: {}. This is a bug in intesn or its "
        "tools, not in your model. Please report it; another {} may avoid it.",
        difference,
        Option("seed"),
    )


def verify_bitstream(
    bits: set[int], device: Device, netlist: Netlist, bels: Mapping[str, str], clock_mhz: float
) -> Timing:
    """Return the timing of the design in ``bits``. ``bels`` maps each cell to its nextpnr bel.

    Raises:
        MismatchError: The design differs from ``netlist``.
    """
    features, stray_bits = decode_bits(bits, device.database)
    if len(stray_bits):
        frame, bit = divmod(int(stray_bits[0]), FRAME_BITS)
        raise _make_mismatch_error(
            f"bit {bit} of frame {frame:#010x} is set, and belongs to no setting"
        )
    locations = {}
    for name, cell in netlist.cells.items():
        if cell["type"].startswith(REGISTER_TYPES):
            site, part = device.resolve_bel(bels[name])
            locations[name] = f"{site.name}/{part.lower()}" if part.endswith("FF") else site.name
        elif pin := cell["attributes"].get(PIN_ATTRIBUTE):
            locations[name] = device.database.package_pins[pin]["site"]
    design = RoutedDesign(device, features)
    if difference := next(Equivalence(netlist, locations, design).iter_differences(), None):
        raise _make_mismatch_error(difference)

    cells = {location: name for name, location in locations.items()}

    def get_signal_name(signal: str) -> str:
        if signal in cells:
            return netlist.find_signal_name(cells[signal])
        return f"{cells[get_site_name(signal)]}/{get_part_name(signal)}"

    timer = Timer(design)
    if timer.off_tree_registers:
        raise _make_mismatch_error(
            f"the clock of {min(timer.off_tree_registers)} does not come by the global tree"
        )
    return timer.analyse_timing(clock_mhz, get_signal_name)
