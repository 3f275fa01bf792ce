# amaranth: UnusedElaboratable=no
"""The second half of the encoder, which maps levels to a row of increments."""

from amaranth import Cat, Const, Module
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.plans.ring import RingPlan
from intesn.network import RampCode, TableCode
from intesn.rtl.common.pipeline import (
    add_adder_tree,
    add_mux_tree,
    add_register,
    get_tree_depth,
    saturate_value,
)
from intesn.rtl.common.ramp import invert_level
from intesn.rtl.common.rom import ROM_LATENCY, add_rom
from intesn.rtl.common.taps import make_levels_layout
from intesn.rtl.ring.tables import build_item_table, build_ramp_table


def make_increments_layout(lanes: int, amplitude: int) -> data.ArrayLayout:
    return data.ArrayLayout(range(-amplitude, amplitude + 1), lanes)


class CodeCircuit(wiring.Component):
    """``row`` arrives ``lead`` cycles before ``levels``, and ``increments`` ``latency`` after."""

    lead: int
    latency: int

    def __init__(self, plan: RingPlan) -> None:
        self._plan, encoder = plan, plan.network.encoder
        super().__init__(
            {
                "row": In(range(plan.rows)),
                "levels": In(make_levels_layout(encoder)),
                "increments": Out(make_increments_layout(plan.lanes, encoder.code.amplitude)),
            }
        )


class ItemMemory(CodeCircuit):
    """Looks up each tap's level in a ROM, and adds the items."""

    def __init__(self, plan: RingPlan, code: TableCode) -> None:
        super().__init__(plan)
        self._code, self.lead = code, 0
        self.latency = 1 + ROM_LATENCY + get_tree_depth(len(code.table)) + (code.combine == "sign")

    def elaborate(self, platform: object) -> Module:
        m = Module()
        items = []
        for tap, level in enumerate(self.levels):
            table = build_item_table(self._plan, self._code, tap)
            address = add_register(m, Cat(self.row, level), name="address")
            items.append(add_rom(m, table, address, name=f"items_{tap}"))
        for lane, terms in enumerate(zip(*items, strict=True)):
            total = add_adder_tree(m, terms, get_tree_depth(len(terms)), name="bundle")
            if self._code.combine == "sign":
                total = add_register(m, saturate_value(m, total, -1, 1), name="sign")
            m.d.comb += self.increments[lane].eq(total)
        return m


class Ramp(CodeCircuit):
    """Computes each neuron's increment as a hard tanh of its tap's level, sign and offset."""

    def __init__(self, plan: RingPlan, code: RampCode) -> None:
        super().__init__(plan)
        self._code, self.lead, self.latency = code, ROM_LATENCY, 3

    def elaborate(self, platform: object) -> Module:
        m = Module()
        code = self._code
        lane_taps, table = build_ramp_table(self._plan, code)
        fields = add_rom(m, table, self.row, name="ramps")
        for lane, taps in enumerate(lane_taps):
            tap_select, falling, offset = fields[3 * lane : 3 * lane + 3]
            level = add_mux_tree([self.levels[tap] for tap in taps], tap_select)
            if not isinstance(offset, Const):
                offset = add_register(m, offset, name="offset")
            level = add_register(m, invert_level(level, falling[0]), name="signed_level")
            ramp = (level.shift_left(1) + offset).shift_right(code.shift)
            ramp = add_register(m, ramp, name="ramp")
            increment = saturate_value(m, ramp, -code.amplitude, code.amplitude)
            m.d.comb += self.increments[lane].eq(add_register(m, increment, name="increment"))
        return m


def create_code_circuit(plan: RingPlan) -> CodeCircuit:
    code = plan.network.encoder.code
    return ItemMemory(plan, code) if isinstance(code, TableCode) else Ramp(plan, code)
