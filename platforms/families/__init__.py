"""The registry of FPGA families. Each family is a subpackage that exports a ``Family``."""

from intesn.errors import check_choice
from intesn.platforms.families.base import Family as Family
from intesn.platforms.families.ecp5 import ECP5 as ECP5
from intesn.platforms.families.gowin import GOWIN as GOWIN
from intesn.platforms.families.ice40 import ICE40 as ICE40
from intesn.platforms.families.xc7 import XC7 as XC7

FAMILIES: dict[str, Family] = {}


def register_family(family: Family) -> None:
    """Let ``Board`` and ``predict_size`` accept the names of ``family``."""
    FAMILIES.update({name: family for name in (family.name, family.soc_name) if name})


def find_family(family: str | Family) -> Family:
    if isinstance(family, Family):
        return family
    check_choice("family", family, list(FAMILIES))
    return FAMILIES[family]


register_family(XC7)
register_family(ECP5)
register_family(ICE40)
register_family(GOWIN)
