"""The block core's weights and biases, which a host can load and read back at run time."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.plans.block import BlockPlan
from intesn.hardware.weight_image import WEIGHT_WORD_BITS
from intesn.numeric import ceil_div, count_index_bits
from intesn.rtl.common.pipeline import (
    add_modulo_counter,
    add_register,
    delay_control,
    get_tree_depth,
    reduce_tree,
    replicate_register,
    split_groups,
)
from intesn.rtl.common.ports import make_weight_port_signature
from intesn.rtl.common.ram import add_ram
from intesn.rtl.common.weight_port import accept_request, add_write_strobe, complete_request

PAGE_SHAPES = (4, 4096), (9, 2048), (WEIGHT_WORD_BITS, 1024)  # The (width, depth) of a block RAM.
PAGES_PER_ADDRESS = 6
PAGES_PER_LUT = 6


def get_page_depth(width: int) -> int:
    """Return the number of words of ``width`` bits that one block RAM holds."""
    return next(depth for max_width, depth in PAGE_SHAPES if width <= max_width)


class PagedWeights(wiring.Component):
    """Supplies the next row of ``weights``, or the next ``bias``, ``latency`` cycles after a read.

    Each bank is split into pages of one block RAM. A page's output register is zero unless the page
    was read, so an OR tree replaces a multiplexer. ``port`` is served only while ``granted``.
    """

    def __init__(self, plan: BlockPlan) -> None:
        self._plan, readout = plan, plan.network.readout
        page_count = ceil_div(plan.weight_row_count, get_page_depth(WEIGHT_WORD_BITS))
        self._or_depth = max(get_tree_depth(page_count, PAGES_PER_LUT), 1)
        self.latency = 3 + self._or_depth
        super().__init__(
            {
                "read_weights": In(1),
                "read_bias": In(1),
                "port": In(make_weight_port_signature(plan)),
                "granted": In(1),
                "weights": Out(data.ArrayLayout(readout.weight_bits, plan.multiplier_count)),
                "bias": Out(readout.bias_bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        plan, port, widths = self._plan, self.port, self._plan.bank_widths
        address = add_register(m, port.address, name="address")
        host_row, host_bank = address[: plan.row_address_bits], address[plan.row_address_bits :]
        busy, started, writing = accept_request(m, port, self.granted)

        def combine_pages(words: Sequence[Value]) -> Value:
            return add_register(m, reduce(or_, words), name="combined")

        contents, bank_words = plan.pack_banks(), []
        for advance, banks, target in (
            (self.read_weights, range(plan.weight_bank_count), self.weights.as_value()),
            (self.read_bias, range(plan.weight_bank_count, len(widths)), self.bias),
        ):
            row_count = len(contents[banks[0]])
            row = Signal(range(row_count))
            next_row, _ = add_modulo_counter(m, row_count, advance, name="next_row")
            m.d.comb += row.eq(Mux(busy, host_row, next_row))
            reading = advance | started & ~writing
            page_count = sum(ceil_div(row_count, get_page_depth(widths[bank])) for bank in banks)
            rows = replicate_register(m, row, page_count, PAGES_PER_ADDRESS, name="row")
            write_data = replicate_register(
                m, port.write_data, page_count, 2 * PAGES_PER_ADDRESS, name="write_data"
            )
            for bank in banks:
                depth, page_words = get_page_depth(widths[bank]), []
                for page, words in enumerate(split_groups(contents[bank].tolist(), depth)):
                    name, offset_bits = f"bank_{bank}_{page}", count_index_bits(depth)
                    write, read = add_ram(m, name, widths[bank], max(len(words), 2), init=words)
                    selects_page = writing & (host_bank == bank) & (host_row[offset_bits:] == page)
                    # Without `keep`, all banks would share registers with wires across the chip.
                    enable = Signal(reset_less=True, attrs={"keep": 1})
                    unread = Signal(reset_less=True, attrs={"keep": 1})
                    local_row = rows.pop()
                    m.d.comb += [
                        write.addr.eq(local_row),
                        write.data.eq(write_data.pop()),
                        write.en.eq(add_write_strobe(m, selects_page, platform)),
                        read.addr.eq(local_row),
                        read.en.eq(enable),
                    ]
                    m.d.sync += enable.eq(reading & (row[offset_bits:] == page))
                    m.d.sync += unread.eq(~enable)
                    page_words.append(add_register(m, Mux(unread, 0, read.data), name="read_data"))
                word = reduce_tree(page_words, self._or_depth, combine_pages, PAGES_PER_LUT)
                bank_words.append(word)
            m.d.comb += target.eq(Cat(bank_words[banks[0] :]))
        data_valid = delay_control(m, started, self.latency, name="started")
        complete_request(m, port, data_valid, bank_words, host_bank)
        return m
