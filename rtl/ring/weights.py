"""The readout's weights and biases, which a host can load and read back at run time."""

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.plans.ring import RingPlan
from intesn.hardware.weight_image import WEIGHT_WORD_BITS
from intesn.rtl.common.pipeline import add_register, delay_control, replicate_register
from intesn.rtl.common.ports import make_weight_port_signature
from intesn.rtl.common.ram import get_memory_attrs
from intesn.rtl.common.weight_port import accept_request, add_write_strobe, complete_request
from intesn.rtl.ring.sequencer import make_slot_layout

BANKS_PER_ADDRESS = 6


class WeightStore(wiring.Component):
    """A banked memory that supplies the weights of each valid ``slot``, ``latency`` cycles later.

    Each bank is a true-dual-port memory that reads two words per cycle. ``port`` shares one side
    of it, and so is served only while ``granted`` shows that no step is in flight.
    """

    latency = 3

    def __init__(self, plan: RingPlan) -> None:
        self._plan, readout = plan, plan.network.readout
        super().__init__(
            {
                "slot": In(make_slot_layout(plan)),
                "port": In(make_weight_port_signature(plan)),
                "granted": In(1),
                "weights": Out(plan.weight_row_bits),
                "biases": Out(readout.bias_bits * readout.outputs),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        plan, port, slot = self._plan, self.port, self.slot
        address = add_register(m, port.address, name="address")
        offset, bank = address[: plan.bank_address_bits], address[plan.bank_address_bits :]
        busy, started, writing = accept_request(m, port, self.granted)

        def replicate_for_banks(value: Value, name: str) -> list[Value]:
            return replicate_register(m, value, plan.bank_count, BANKS_PER_ADDRESS, name=name)

        addresses = replicate_for_banks(Mux(busy, offset, Cat(Const(0, 1), slot.row)), "address")
        even_enables = replicate_for_banks(slot.valid | started, "even_enable")
        odd_enables = replicate_for_banks(slot.valid, "odd_enable")
        write_data = add_register(m, port.write_data, name="write_data")

        row_words, attrs = [], get_memory_attrs(plan.uses_block_ram)
        for index, words in enumerate(plan.pack_weights().tolist()):
            ram = memory.Memory(shape=WEIGHT_WORD_BITS, depth=len(words), init=words, attrs=attrs)
            m.submodules[f"bank_{index}"] = ram
            write, even, odd = ram.write_port(), ram.read_port(), ram.read_port()
            strobe = add_write_strobe(m, writing & (bank == index), platform)
            m.d.comb += [
                write.addr.eq(addresses[index]),
                write.data.eq(write_data),
                write.en.eq(strobe),
                even.addr.eq(addresses[index]),
                # A block RAM cannot write without reading, and Yosys would add logic to emulate it.
                even.en.eq(even_enables[index] | strobe),
                odd.addr.eq(addresses[index] | 1),
                odd.en.eq(odd_enables[index]),
            ]
            row_words += [add_register(m, side.data, name="read_data") for side in (even, odd)]
        m.d.comb += self.weights.eq(Cat(row_words))

        # Each bias word is a memory, so that no register's initial value holds part of the model.
        biases, attrs = [], get_memory_attrs(False)
        for index, word in enumerate(plan.pack_biases().tolist(), plan.bank_count):
            ram = memory.Memory(shape=WEIGHT_WORD_BITS, depth=1, init=[word], attrs=attrs)
            m.submodules[f"bias_{index}"] = ram
            write = ram.write_port()
            strobe = add_write_strobe(m, writing & (bank == index), platform)
            m.d.comb += [write.data.eq(write_data), write.en.eq(strobe)]
            biases.append(ram.read_port(domain="comb").data)
        m.d.comb += self.biases.eq(Cat(biases))

        data_valid = delay_control(m, started, self.latency, name="started")
        complete_request(m, port, data_valid, row_words[::2] + biases, bank)
        return m
