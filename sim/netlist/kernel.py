"""The simulator's inner loop. It is compiled once, and takes each netlist as data.

Each gate stores the row of its truth table that its inputs select. A net that toggles flips one bit
of that row in each gate that it feeds, and marks the gate's block dirty. Gates are in topological
order, so one pass over the dirty blocks settles the logic, and idle logic costs nothing.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from intesn.numeric import Integers

BLOCK_SIZE = 16
# Columns of `reads` and `writes`. ADDRESS, DATA and EXTRA are offsets into `pins`, where EXTRA
# points to the bit enables of a write port or the reset values of a read port.
ENABLE, RESET, ADDRESS, ADDRESS_BITS, DATA, EXTRA, WIDTH = range(7)
MAP_OFFSET, CONTENTS_OFFSET, MEMORY, SIDE, READ_FIRST = range(7, 12)
# Columns of `events`. LAST_ACCESS holds a cycle number for side 0, and the next column for side 1.
READ_COLLISION, WRITE_COLLISION, ACCESS_COUNT, LAST_ACCESS = range(4)


class Machine(NamedTuple):
    """The first ``logic_block_count`` blocks hold gates, and the other blocks hold registers."""

    logic_block_count: int
    tables: Integers
    rows: Integers
    outputs: Integers
    dirty_blocks: Integers
    # Per net. `loads[load_offsets[net] : load_offsets[net + 1]]` are `gate << 6 | row bit mask`.
    values: Integers
    toggles: Integers
    load_offsets: Integers
    loads: Integers
    pending_nets: Integers
    # Per memory port.
    writes: Integers
    reads: Integers
    pins: Integers
    address_maps: Integers
    # Per memory bit. The last write is `cycle << 3 | read_first << 2 | side << 1 | old value`.
    contents: Integers
    last_writes: Integers
    # Per memory.
    events: Integers


@njit(cache=True, nogil=True, inline="always")
def _invert_net(machine: Machine, net: int) -> None:
    machine.values[net] ^= 1
    machine.toggles[net] += 1
    for index in range(machine.load_offsets[net], machine.load_offsets[net + np.uint32(1)]):
        load = machine.loads[np.uint32(index)]
        gate = np.uint32(load >> 6)
        machine.rows[gate] ^= np.uint8(load & 63)
        machine.dirty_blocks[np.uint32(gate // BLOCK_SIZE)] = 1


@njit(cache=True, nogil=True, inline="always")
def _is_output_stale(machine: Machine, gate: int) -> bool:
    index = np.uint32(gate)
    output = np.uint8(machine.tables[index] >> machine.rows[index]) & 1
    return bool(output != machine.values[machine.outputs[index]])


@njit(cache=True, nogil=True, _nrt=False)
def _propagate_toggles(machine: Machine, pending_count: int) -> None:
    for index in range(pending_count):
        _invert_net(machine, machine.pending_nets[index])
    for block in range(machine.logic_block_count):
        if machine.dirty_blocks[block]:
            for gate in range(block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE):
                if _is_output_stale(machine, gate):
                    _invert_net(machine, machine.outputs[np.uint32(gate)])
            machine.dirty_blocks[block] = 0


@njit(cache=True, nogil=True, inline="always")
def _start_access(machine: Machine, port: Integers, cycle: int) -> int:
    """Count the access, and return the offset of its address in ``address_maps``."""
    events = machine.events[port[MEMORY]]
    events[ACCESS_COUNT] += events[LAST_ACCESS + port[SIDE]] != cycle
    events[LAST_ACCESS + port[SIDE]] = cycle
    address = 0
    for bit in range(port[ADDRESS_BITS]):
        address |= machine.values[machine.pins[port[ADDRESS] + bit]] << bit
    return int(port[MAP_OFFSET] + address * port[WIDTH])


@njit(cache=True, nogil=True, _nrt=False)
def _write_memories(machine: Machine, cycle: int) -> None:
    for port_index in range(len(machine.writes)):
        port = machine.writes[port_index]
        if not machine.values[port[ENABLE]]:
            continue
        offset = _start_access(machine, port, cycle)
        tag = cycle << 3 | port[READ_FIRST] << 2 | port[SIDE] << 1
        for bit in range(port[WIDTH]):
            if machine.values[machine.pins[port[EXTRA] + bit]]:
                index = port[CONTENTS_OFFSET] + machine.address_maps[offset + bit]
                old, new = machine.contents[index], machine.values[machine.pins[port[DATA] + bit]]
                if machine.last_writes[index] >> 3 == cycle:
                    machine.events[port[MEMORY], WRITE_COLLISION] += old != new
                else:
                    machine.last_writes[index], machine.contents[index] = tag | old, new


@njit(cache=True, nogil=True, _nrt=False)
def _read_memories(machine: Machine, cycle: int) -> int:
    """Queue and count the memory outputs that toggle. A colliding read returns inverted data."""
    pending_count = 0
    for port_index in range(len(machine.reads)):
        port = machine.reads[port_index]
        reset = machine.values[port[RESET]]
        if not (reset or machine.values[port[ENABLE]]):
            continue
        offset = _start_access(machine, port, cycle)
        for bit in range(port[WIDTH]):
            index = port[CONTENTS_OFFSET] + machine.address_maps[offset + bit]
            value, last_write = np.int64(machine.contents[index]), machine.last_writes[index]
            if reset:
                value = machine.pins[port[EXTRA] + bit]
            elif last_write >> 3 == cycle and last_write & 4:
                value = last_write & 1
            elif last_write >> 3 == cycle and last_write >> 1 & 1 != port[SIDE]:
                value ^= 1
                machine.events[port[MEMORY], READ_COLLISION] += 1
            net = machine.pins[port[DATA] + bit]
            machine.pending_nets[pending_count] = net
            pending_count += value != machine.values[net]
    return pending_count


@njit(cache=True, nogil=True, _nrt=False)
def advance_state(machine: Machine, pending_count: int, cycle: int, clock_edge: bool) -> None:
    """Toggle the pending nets. With ``clock_edge``, then apply edge number ``cycle``, from 1."""
    _propagate_toggles(machine, pending_count)
    if clock_edge:
        _write_memories(machine, cycle)
        pending_count = _read_memories(machine, cycle)
        for block in range(machine.logic_block_count, len(machine.dirty_blocks)):
            if machine.dirty_blocks[block]:
                machine.dirty_blocks[block] = 0
                for register in range(block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE):
                    machine.pending_nets[pending_count] = machine.outputs[register]
                    pending_count += _is_output_stale(machine, register)
        _propagate_toggles(machine, pending_count)


@njit(cache=True, nogil=True, _nrt=False)
def advance_until(
    machine: Machine, pending_count: int, cycle: int, limit: int, toggling: Integers, high: Integers
) -> int:
    """Run until a net in ``toggling`` toggles or one in ``high`` is 1. Return the cycle count."""
    baseline = 0
    for net in toggling:
        baseline += machine.toggles[net]
    for index in range(limit):
        advance_state(machine, 0 if index else pending_count, cycle + index, True)
        event_count = 0
        for net in toggling:
            event_count += machine.toggles[net]
        for net in high:
            event_count += machine.values[net]
        if event_count != baseline:
            return index + 1
    return limit
