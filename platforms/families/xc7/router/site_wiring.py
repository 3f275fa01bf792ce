"""Configuration of the multiplexers that connect a slice's cells to each other and to its pins."""

from collections.abc import Collection

from intesn.platforms.families.xc7.fasm import Features
from intesn.platforms.families.xc7.readback.cells import IDENTITY, MUX_INPUTS, Signal
from intesn.platforms.families.xc7.readback.device import Device, Site
from intesn.platforms.families.xc7.readback.package_pins import (
    FEATURES,
    INPUT_LOGIC,
    OUTPUT_LOGIC,
    PAD,
    get_sibling_site,
)

# The driver's nextpnr bel and port, followed by the sink's bel and port.
Wire = tuple[str, str, str, str]
CONSTANTS = {"PSEUDO_GND": False, "PSEUDO_VCC": True}


def _locate_output(part: str, port: str) -> tuple[str, str]:
    """Return the slice quarter of a cell output, and the output's internal name."""
    if part == "CARRY4":
        return "ABCD"[int(port[-1])], f"carry4_{port.lower()}"
    return part[0], part.lower()


def _find_mux_setting(letter: str, inner: str) -> str | None:
    return next((name for name, selected in MUX_INPUTS[letter].items() if selected == inner), None)


class _SiteWiring:
    def __init__(self, device: Device, features: Features, route_through: Collection[str]) -> None:
        self._device, self._features, self._route_through = device, features, route_through

    def _set_feature(self, site: Site, feature: str, value: int = 1) -> None:
        tile_features = self._features.setdefault(self._device.tile_names[site.tile], {})
        tile_features[site.feature_prefix + feature] = value

    def _enable_io_logic(self, pad: Site, buffer: str, logic: str) -> str:
        """Configure a pad's I/O logic as a pass-through, and return the logic site's name."""
        site = self._device.pin_sites[get_sibling_site(pad.name, logic)]
        for feature in FEATURES[buffer][logic]:
            self._set_feature(site, feature)
        return site.name

    def connect_source(self, bel: str, port: str) -> Signal:
        """Connect a cell output to a site pin, and return that pin or a constant."""
        if (constant := CONSTANTS.get(bel.partition("/")[2])) is not None:
            return constant
        site, part = self._device.resolve_bel(bel)
        if site.name.startswith(PAD):
            return f"{self._enable_io_logic(site, 'IBUF', INPUT_LOGIC)}/O"
        if not site.kind.startswith("SLICE"):
            return f"{site.name}/{port}"
        letter, inner = _locate_output(part, port)
        if part in (f"{letter}6LUT", f"{letter}FF"):
            return f"{site.name}/{letter}{'Q' * part.endswith('FF')}"
        self._set_feature(site, f"{letter}OUTMUX.{_find_mux_setting(letter, inner)}")
        return f"{site.name}/{letter}MUX"

    def connect_sink(self, driver: str, output: str, bel: str, port: str) -> str | None:
        """Connect a cell input. Return the site pin that needs a route, if there is one."""
        site, part = self._device.resolve_bel(bel)
        if site.name.startswith(PAD):
            return f"{self._enable_io_logic(site, 'OBUF', OUTPUT_LOGIC)}/D1"
        constant = CONSTANTS.get(driver.partition("/")[2])
        driver_site, _, driving_part = driver.partition(".")
        inner = _locate_output(driving_part, output)[1] if bel.startswith(f"{driver_site}.") else ""
        if not site.kind.startswith("SLICE"):
            pin: str | None = port
        elif part.endswith("LUT"):
            pin = part[0] + port[1]
        elif part == "CARRY4":
            pin = self._connect_carry_input(site, port, constant)
        elif port == "D":
            pin = self._connect_flip_flop_input(site, part, inner, bel in self._route_through)
        elif constant is (port == "CE"):
            pin = None
        else:
            self._set_feature(site, f"{port}USEDMUX")
            pin = port
        return pin and f"{site.name}/{pin}"

    def _connect_carry_input(self, site: Site, port: str, constant: bool | None) -> str | None:
        """Connect a CARRY4 input. nextpnr drives each S and DI from a LUT of the same quarter."""
        if port.startswith("DI"):
            self._set_feature(site, f"CARRY4.{'ABCD'[int(port[2])]}CY0")
        elif port == "CIN" and constant is None:
            self._set_feature(site, "PRECYINIT.CIN")
        elif port == "CYINIT" and constant is None:
            self._set_feature(site, "PRECYINIT.AX")
            return "AX"
        elif constant:
            self._set_feature(site, "PRECYINIT.C1")
        return None

    def _connect_flip_flop_input(
        self, site: Site, part: str, inner: str, route_through: bool
    ) -> str | None:
        letter, direct = part[0], _find_mux_setting(part[0], inner)
        if route_through:
            self._set_feature(site, f"{part}MUX.O6")
            self._set_feature(site, f"{letter}LUT.INIT", IDENTITY)
            return f"{letter}1"
        if "5" in part:
            setting = "IN_A" if direct == "O5" else "IN_B"
        else:
            setting = direct if direct in ("O6", "O5", "XOR", "CY") else f"{letter}X"
        self._set_feature(site, f"{part}MUX.{setting}")
        return f"{letter}X" if MUX_INPUTS[letter][setting] == f"{letter}X" else None


def find_route_through_flip_flops(bels: Collection[str]) -> set[str]:
    """Return the flip-flops that must be fed through an idle LUT, as a 5FF has their bypass."""
    return {
        f"{quarter}FF"
        for quarter in (bel.removesuffix("5FF") for bel in bels if bel.endswith("5FF"))
        if f"{quarter}FF" in bels and f"{quarter}6LUT" not in bels and f"{quarter}5LUT" not in bels
    }


def configure_site_muxes(
    device: Device, features: Features, wires: list[Wire]
) -> dict[str, Signal]:
    """Set the multiplexers in ``features``. Return the source of each pin that needs a route."""
    wiring = _SiteWiring(
        device, features, find_route_through_flip_flops({bel for w in wires for bel in w[::2]})
    )
    sinks = ((wiring.connect_sink(*wire), wire) for wire in wires)
    return {pin: wiring.connect_source(*wire[:2]) for pin, wire in sinks if pin}
