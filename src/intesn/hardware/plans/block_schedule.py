"""The cycle in which the block core runs each block, given a source with a fixed period."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from intesn.numeric import ceil_div

RELEASE_CYCLES = 2  # From a block's last step in the lanes to a sample that reuses its buffer slot.
SETTLING_ROUNDS = 3  # The backlog repeats from the second round on.


class Block(NamedTuple):
    step_count: int
    warm_up_steps: int = 0
    emits_result: bool = False


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A *round* of ``blocks``, which repeats for every ``sample_count`` samples of the source.

    Attributes:
        min_pass_cycles: The minimum interval between the starts of two passes, and their ends.
        min_result_cycles: The minimum interval between the ends, after a result's last pass.
        capacity: The number of blocks that the buffer holds.
        delay: The cycles from a block's last sample to the earliest start of its first pass.
    """

    blocks: Sequence[Block]
    sample_count: int
    pass_count: int
    min_pass_cycles: int
    min_result_cycles: int
    capacity: int
    delay: int

    @property
    def busy_cycles(self) -> int:
        """The cycles for which one round occupies the lanes."""
        cycles = [max(steps + warm_up, self.min_pass_cycles) for steps, warm_up, _ in self.blocks]
        (result_index,) = (index for index, block in enumerate(self.blocks) if block.emits_result)
        stall_cycles = max(self.min_result_cycles - cycles[(result_index + 1) % len(cycles)], 0)
        return self.pass_count * sum(cycles) + stall_cycles

    def find_min_period(self, lower_bound: int) -> int:
        """Return the shortest period, from ``lower_bound`` up, that never overflows the buffer."""
        start = max(lower_bound, ceil_div(self.busy_cycles, self.sample_count))
        if self._fits_buffer(start):
            return start
        search_span = self.busy_cycles + self.min_pass_cycles + self.delay + RELEASE_CYCLES
        periods = range(start, start + search_span)
        return periods[bisect_left(periods, True, key=self._fits_buffer)]

    def compute_latency(self, period: int) -> int:
        """Return the maximum cycles from a result's last sample to the end of its last pass."""
        timings = self._simulate_blocks(period, reset_cycle=-self.min_pass_cycles)
        return max(end - last_input for _, last_input, end, emits_result in timings if emits_result)

    def _fits_buffer(self, period: int) -> bool:
        first_inputs, _, ends, _ = zip(*self._simulate_blocks(period, reset_cycle=0), strict=True)
        slot_reuses = zip(ends, first_inputs[self.capacity :], strict=False)
        return all(end + RELEASE_CYCLES <= first_input for end, first_input in slot_reuses)

    def _simulate_blocks(self, period: int, reset_cycle: int) -> list[tuple[int, int, int, bool]]:
        """Return each block's first and last input cycle, its end cycle, and ``emits_result``.

        The reset counts as the start of a pass.
        """
        timings, min_cycles = [], self.min_pass_cycles
        start, end, min_end_gap = reset_cycle, -min_cycles, min_cycles
        for round_index in range(SETTLING_ROUNDS + self.capacity // len(self.blocks) + 1):
            first_input = round_index * self.sample_count * period
            for step_count, warm_up_steps, emits_result in self.blocks:
                last_input = first_input + (step_count - 1) * period
                start = max(last_input + self.delay, start + min_cycles, end)
                end = max(start + step_count + warm_up_steps, end + min_end_gap)
                min_end_gap = self.min_result_cycles if emits_result else min_cycles
                if self.pass_count > 1:
                    pass_cycles = max(step_count + warm_up_steps, min_cycles)
                    start = max(start + min_cycles, end) + (self.pass_count - 2) * pass_cycles
                    end += (self.pass_count - 1) * pass_cycles
                timings.append((first_input, last_input, end, emits_result))
                first_input = last_input + period
        return timings
