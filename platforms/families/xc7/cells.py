"""Models of the 7-series cells that the flow allows. The block RAM follows UG473."""

from functools import partial

import numpy as np

from intesn.sim.netlist import circuit as sim
from intesn.sim.netlist.cell import HIGH, LOW, Cell, as_nets
from intesn.sim.netlist.circuit import AND, BUFFER, NOT, XOR, Circuit, mask_signal, select_input

RAM_WIDTHS = (1, 2, 4, 9, 18)
_PIN_ROLES = ("CLK", "EN", "ADDR", "WE", "DI", "DIP", "DO", "DOP", "RSTRAM", "RSTREG", "REGCE")
_PINS_BY_PORT = {
    "A": "CLKARDCLK ENARDEN ADDRARDADDR WEA DIADI DIPADIP DOADO DOPADOP"
    " RSTRAMARSTRAM RSTREGARSTREG REGCEAREGCE",
    "B": "CLKBWRCLK ENBWREN ADDRBWRADDR WEBWE DIBDI DIPBDIP DOBDO DOPBDOP RSTRAMB RSTREGB REGCEB",
}


def _add_input(circuit: Circuit, cell: Cell, pin: str) -> int:
    """Return the net behind the optional inverter of ``pin``."""
    return circuit.invert_if(cell.get_int(f"IS_{pin}_INVERTED"), cell.get_net(pin))


def _add_clock_pin(circuit: Circuit, cell: Cell, pin: str) -> None:
    cell.require_supported(not cell.get_int(f"IS_{pin}_INVERTED"), "a falling clock edge")
    circuit.add_clock_pin(cell, pin)


def _add_flip_flop(reset_pin: str, reset_value: int, circuit: Circuit, cell: Cell) -> None:
    _add_clock_pin(circuit, cell, "C")
    circuit.add_register(
        cell.get_net("Q"),
        _add_input(circuit, cell, "D"),
        enable=cell.get_net("CE"),
        reset=_add_input(circuit, cell, reset_pin),
        reset_value=reset_value,
        init=cell.get_int("INIT", reset_value),
        asynchronous=reset_pin in ("CLR", "PRE"),
    )


def _add_carry_chain(circuit: Circuit, cell: Cell) -> None:
    carry = circuit.add_gate(select_input, cell.get_net("CI"), cell.get_net("CYINIT"), HIGH)
    stages = (cell.get_nets(pin, 4) for pin in ("S", "DI", "O", "CO"))
    for propagate, generate, sum_out, carry_out in zip(*stages, strict=True):
        circuit.add_gate(XOR, propagate, carry, output=sum_out)
        carry = circuit.add_gate(select_input, propagate, generate, carry, output=carry_out)


def _add_processor_pins(circuit: Circuit, cell: Cell) -> None:
    circuit.pins |= {pin: as_nets(bits) for pin, bits in cell.connections.items()}


def _add_block_ram(circuit: Circuit, cell: Cell) -> None:
    cell.get_choice("RAM_MODE", "TDP")
    cell.get_choice("INIT_FILE", "NONE")
    cell.get_choice("RDADDR_COLLISION_HWCONFIG", "DELAYED_WRITE")
    data = np.concatenate([cell.get_bits(f"INIT_{row:02X}", 256) for row in range(64)])
    parity = np.concatenate([cell.get_bits(f"INITP_{row:02X}", 256) for row in range(8)])
    memory = sim.Memory(cell.name, np.column_stack([data.reshape(-1, 8), parity]).ravel())
    circuit.memories.append(memory)
    for letter in "AB":
        _RamPort(circuit, cell, letter).add_to(memory)


def _insert_parity(data: list[int], parity: list[int], width: int) -> list[int]:
    return [*data[:8], parity[0], *data[8:], parity[1]][:width]


class _RamPort:
    def __init__(self, circuit: Circuit, cell: Cell, letter: str) -> None:
        self._circuit, self._cell, self._letter = circuit, cell, letter
        self._pins = dict(zip(_PIN_ROLES, _PINS_BY_PORT[letter].split(), strict=True))
        self._enable = self._add_input("EN")
        self._byte_enables = cell.get_nets(self._pins["WE"], 2)
        write_modes = "WRITE_FIRST", "READ_FIRST", "NO_CHANGE"
        self._write_mode = cell.get_choice(f"WRITE_MODE_{letter}", *write_modes)

    def add_to(self, memory: sim.Memory) -> None:
        write_width, read_width = self._get_width("WRITE"), self._get_width("READ")
        (low, high), require_supported = self._byte_enables, self._cell.require_supported
        require_supported(write_width or low == high == LOW, "a write enable on a port of no width")
        require_supported(write_width == 18 or low == high, "two write enables on a narrow port")
        if write_width:
            memory.writes.append(self._create_write_port(write_width))
        if read_width:
            memory.reads.append(self._create_read_port(read_width))
        if write_width or read_width:
            _add_clock_pin(self._circuit, self._cell, self._pins["CLK"])

    def _get_width(self, direction: str) -> int:
        width = self._cell.get_int(f"{direction}_WIDTH_{self._letter}")
        self._cell.require_supported(width in (0, *RAM_WIDTHS), f"a port {width} bits wide")
        return width

    def _add_input(self, role: str) -> int:
        return _add_input(self._circuit, self._cell, self._pins[role])

    def _get_address_nets(self, width: int) -> list[int]:
        return self._cell.get_nets(self._pins["ADDR"], 14)[RAM_WIDTHS.index(width) :]

    def _get_data_nets(self, role: str, width: int) -> list[int]:
        parity = self._cell.get_nets(self._pins[f"{role}P"], 2)
        return _insert_parity(self._cell.get_nets(self._pins[role], 16), parity, width)

    def _get_output_value(self, parameter: str, width: int) -> int:
        """Reorder a parameter, which holds the parity bits above the data bits."""
        value = self._cell.get_int(f"{parameter}_{self._letter}")
        order = _insert_parity(list(range(16)), [16, 17], 18) if width == 18 else range(width)
        return sum((value >> source & 1) << bit for bit, source in enumerate(order))

    def _create_write_port(self, width: int) -> sim.WritePort:
        return sim.WritePort(
            side=self._letter == "B",
            enable=self._enable,
            address=self._get_address_nets(width),
            address_map=sim.make_18k_address_map(width),
            data=self._get_data_nets("DI", width),
            bit_enables=[self._byte_enables[bit // 9] for bit in range(width)],
            read_first=self._write_mode == "READ_FIRST",
        )

    def _create_read_port(self, width: int) -> sim.ReadPort:
        circuit, cell = self._circuit, self._cell
        init, reset_value = (self._get_output_value(name, width) for name in ("INIT", "SRVAL"))
        latches = outputs = circuit.connect_outputs(self._get_data_nets("DO", width))
        if cell.get_int(f"DO{self._letter}_REG"):
            latches = [circuit.create_net() for _ in outputs]
            enable, reset = self._add_input("REGCE"), self._add_input("RSTREG")
            if cell.get_choice(f"RSTREG_PRIORITY_{self._letter}", "RSTREG", "REGCE") == "REGCE":
                reset = circuit.add_gate(AND, reset, enable)
            for bit, (q, d) in enumerate(zip(outputs, latches, strict=True)):
                values = {"reset_value": reset_value >> bit & 1, "init": init >> bit & 1}
                circuit.add_register(q, d, enable=enable, reset=reset, asynchronous=False, **values)
        circuit.set_initial_value(latches, init)
        inhibits = self._byte_enables if self._write_mode == "NO_CHANGE" else []
        return sim.ReadPort(
            side=self._letter == "B",
            enable=circuit.add_gate(mask_signal, self._enable, *inhibits),
            address=self._get_address_nets(width),
            address_map=sim.make_18k_address_map(width),
            data=latches,
            reset=circuit.add_gate(AND, self._enable, self._add_input("RSTRAM")),
            reset_value=reset_value,
        )


MODELS: dict[str, sim.CellModel] = {
    **{
        f"LUT{size}": sim.make_lut_model("INIT", "O", " ".join(f"I{pin}" for pin in range(size)))
        for size in range(1, 7)
    },
    **dict.fromkeys(("BUFG", "IBUF", "OBUF"), sim.make_gate_model(BUFFER, "O", "I")),
    "OBUFT": sim.make_gate_model(mask_signal, "O", "I T"),
    "INV": sim.make_gate_model(NOT, "O", "I"),
    "FDRE": partial(_add_flip_flop, "R", 0),
    "FDSE": partial(_add_flip_flop, "S", 1),
    "FDCE": partial(_add_flip_flop, "CLR", 0),
    "FDPE": partial(_add_flip_flop, "PRE", 1),
    "CARRY4": _add_carry_chain,
    "RAMB18E1": _add_block_ram,
    "PS7": _add_processor_pins,
}
CELLS = sim.CellLibrary(MODELS, allows_read_collisions=False)
