"""The driver against the simulated system, from the PS7's ports inward."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from amaranth import EnableInserter, Signal

from intesn.driver import BoardBackend, zynq
from intesn.driver.link import Buffer
from intesn.errors import DeviceError, InputError, MismatchError
from intesn.hardware import registers
from intesn.hardware.design import Design
from intesn.network import Piece, Reference
from intesn.network.vectors import check_vectors
from intesn.rtl.bus import ZynqSystem
from intesn.rtl.core import Core
from intesn.sim.amaranth_pins import AmaranthPins
from intesn.sim.examples import invert_weights, random_network
from intesn.sim.processor import TIMEOUT_S, Processor, run_self_test
from tests.rtl.bus.designs import CLOCK_HZ, DESIGNS, assert_equal_model

SMALL_BUFFER_WORDS = 48


@cache
def get_fabric(name):
    return AmaranthPins(ZynqSystem(DESIGNS[name], CLOCK_HZ))


def start_board(name, *, weight_sample=2, **options):
    processor = Processor(get_fabric(name), **options)
    return processor, run_self_test(processor, DESIGNS[name], weight_sample=weight_sample)


def reopen_board(processor, network, buffers=None):
    return BoardBackend(network, zynq.ZynqLink(processor), buffers, timeout=TIMEOUT_S)


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("dma", [True, False], ids=["dma", "registers"])
def test_series_longer_than_the_buffers_equal_the_model(name, dma):
    processor, board = start_board(name, buffer_words=SMALL_BUFFER_WORDS, latency=9)
    if not dma:
        board = reopen_board(processor, DESIGNS[name].network)
    pieces = check_vectors(DESIGNS[name].network, (3, 1, 1, 100, 17), seed=1)

    assert board.uses_dma == dma
    assert_equal_model(DESIGNS[name], pieces, board.run(pieces))


@pytest.mark.parametrize("name", ["generator", "wide"])
def test_a_series_carries_over_between_calls(name):
    _, board = start_board(name)
    (series,) = check_vectors(DESIGNS[name].network, [30])
    free = np.zeros(30, bool) if series.free is None else series.free
    halves = [
        Piece(series.samples[:20], free[:20], last=False),
        Piece(series.samples[20:], free[20:]),
    ]

    results = [*board.run(halves[:1]), *board.run([]), *board.run(iter(halves[1:]))]

    assert_equal_model(DESIGNS[name], halves, results)
    assert_equal_model(DESIGNS[name], [series], board.run([series]))


@pytest.mark.parametrize(("length", "windows"), [(4, 0), (5, 1), (20, 8)])
def test_the_core_cuts_a_recording_into_windows(length, windows):
    design, (_, board) = DESIGNS["windows"], start_board("windows")
    (recording,) = check_vectors(design.network, [length])
    window_pieces = [Piece(recording.samples[2 * k : 2 * k + 5]) for k in range(windows)]

    results = board.run_windows(recording.samples)

    assert results.scores.tolist() == [
        result.scores[0].tolist() for result in Reference(design.network).run(window_pieces)
    ]
    assert_equal_model(design, [recording], board.run([recording]))


@pytest.mark.parametrize("latency", [50, 100])
def test_the_dma_moves_a_step_and_a_result_per_cycle(latency):
    processor, board = start_board("unrolled", latency=latency)

    def measure_cycles(steps):
        before = processor.cycle_count
        board.run(check_vectors(DESIGNS["unrolled"].network, [steps]))
        return processor.cycle_count - before

    # Polling STATUS adds a few cycles of uncertainty.
    assert measure_cycles(1600) - measure_cycles(400) <= 1200 + 8


def test_retrained_weights_load_without_a_rebuild():
    design = DESIGNS["recall"]
    board = run_self_test(AmaranthPins(ZynqSystem(design, CLOCK_HZ)), design)
    pieces, retrained = check_vectors(design.network, [25]), invert_weights(design.network)
    before = board.run(pieces)

    board.load_weights(retrained)

    after = board.run(pieces)
    assert_equal_model(replace(design, network=retrained), pieces, after)
    assert (before[0].winners != after[0].winners).any()


@pytest.mark.parametrize(
    ("name", "network"),
    [
        ("recall", random_network(9, neurons=9, outputs=4, heads=2)),
        ("recall", replace(DESIGNS["recall"].network, kappa=2)),
        ("recall", random_network(neurons=2)),
        ("unrolled", invert_weights(DESIGNS["unrolled"].network)),
    ],
    ids=["tables", "kappa", "fewer neurons than lanes", "baked weights"],
)
def test_another_model_is_rejected_and_the_board_still_works(name, network):
    _, board = start_board(name)
    with pytest.raises(DeviceError, match="built for a model with other"):
        board.load_weights(network)
    pieces = check_vectors(DESIGNS[name].network, [5])
    assert_equal_model(DESIGNS[name], pieces, board.run(pieces))


@pytest.mark.parametrize(
    ("name", "message"), [("recall", "weight word 0x0 reads"), ("unrolled", "self-test")]
)
def test_a_core_with_wrong_weights_fails_the_checks(name, message):
    design = DESIGNS[name]
    wrong_core = Core(replace(design, network=invert_weights(design.network)))
    with pytest.raises(MismatchError, match=message):
        run_self_test(AmaranthPins(ZynqSystem(design, CLOCK_HZ, wrong_core)), design)


@pytest.mark.parametrize(
    ("register", "word", "message"),
    [
        (registers.MAGIC, 0, "does not hold an intesn core"),
        (registers.CONFIG, 2 << 24, "another version"),
        (registers.CONFIG, 1 << 24, "from intesn export"),
    ],
)
def test_a_foreign_design_is_rejected(register, word, message):
    words = {registers.MAGIC: registers.MAGIC_WORD, register: word}
    link = SimpleNamespace(read=lambda register_to_read: [words[register_to_read]])
    with pytest.raises(DeviceError, match=message):
        BoardBackend(DESIGNS["recall"].network, link)


def test_a_board_stays_closed_after_an_aborted_self_test():
    processor, board = start_board("unrolled")
    processor.ddr.base += 1 << 20
    with pytest.raises(DeviceError, match="bus error"):
        board.load_weights(DESIGNS["unrolled"].network)
    with pytest.raises(DeviceError, match="open it again"):
        board.run([])


def test_a_core_that_never_finishes_times_out():
    design = DESIGNS["unrolled"]
    frozen_core = EnableInserter(Signal())(Core(design))
    with pytest.raises(MismatchError, match=r"timed out .* the core's results"):
        run_self_test(AmaranthPins(ZynqSystem(design, CLOCK_HZ, frozen_core)), design)


def test_unresponsive_memory_times_out_and_closes_the_board():
    processor, board = start_board("unrolled")
    processor.ddr.latency = 10**9
    pieces = check_vectors(DESIGNS["unrolled"].network, [2])
    with pytest.raises(DeviceError, match="timed out"):
        board.run(pieces)
    with pytest.raises(DeviceError, match="open it again"):
        board.run(pieces)
    get_fabric.cache_clear()


@pytest.mark.parametrize(("buffer_index", "message"), [(0, "DMA's read"), (1, "DMA's write")])
def test_a_bus_error_is_reported_and_a_reset_clears_it(buffer_index, message):
    processor, _ = start_board("unrolled")
    network, buffers = DESIGNS["unrolled"].network, list(processor.get_dma_buffers())
    buffers[buffer_index] = Buffer(0x3000_0000, buffers[buffer_index].words)

    with pytest.raises(DeviceError, match=message):
        reopen_board(processor, network, tuple(buffers))

    assert reopen_board(processor, network, processor.get_dma_buffers()).uses_dma


def test_an_interrupted_run_leaves_no_stale_results(monkeypatch):
    design, (processor, board) = DESIGNS["unrolled"], start_board("unrolled")
    read_word, interrupt_cycle = processor.read_word, processor.cycle_count + 200

    def read_or_interrupt(address):
        if processor.cycle_count < interrupt_cycle:
            return read_word(address)
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(processor, "read_word", read_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        board.run(check_vectors(design.network, [2000]))

    pieces = check_vectors(design.network, [40], seed=5)
    assert_equal_model(design, pieces, board.run(pieces))


@pytest.mark.parametrize(
    "samples", [np.zeros((0, 1), int), np.zeros((3, 2), int), np.full((3, 1), 32), np.ones((3, 1))]
)
def test_an_invalid_piece_is_rejected_before_any_bus_access(samples):
    processor, board = start_board("unrolled")
    before = processor.cycle_count
    with pytest.raises(InputError):
        board.run([Piece(np.zeros((2, 1), int)), Piece(samples)])
    assert processor.cycle_count == before


def test_a_series_over_max_length_is_rejected_by_the_driver_and_flagged_by_the_core():
    design = Design(random_network(neurons=4, features="pooled", max_length=7), lanes=2)
    processor = Processor(AmaranthPins(ZynqSystem(design, CLOCK_HZ)))
    board, five_steps = run_self_test(processor, design), np.zeros((5, 1), int)
    board.run([Piece(five_steps, last=False)])
    with pytest.raises(InputError, match="10 steps is longer"):
        board.run([Piece(five_steps)])

    zynq.ZynqLink(processor).write(registers.STEP, [0] * 5)
    with pytest.raises(DeviceError, match="longer than the model's max_length"):
        board.run([Piece(five_steps[:1])])


@pytest.mark.parametrize(
    ("crystal_hz", "built_hz", "expected_hz"),
    [
        (50_000_000, 200e6, 200e6),
        (33_333_333, 1e9 / 6, 1e9 / 6),
        (50_000_000, 1e9 / 7, 1e9 / 7),
        (50_000_000, 190e6, 1e9 / 6),
        (48_000_000, 200e6, 1008e6 / 6),
        (50_000_000, 10e6, 10e6),
    ],
)
def test_fclk_is_the_highest_frequency_within_the_build_clock(crystal_hz, built_hz, expected_hz):
    design = DESIGNS["unrolled"]
    processor = Processor(AmaranthPins(ZynqSystem(design, built_hz)), crystal_hz=crystal_hz)
    board = run_self_test(processor, design)
    assert processor.clock_hz == processor.fastest_hz == pytest.approx(expected_hz)
    assert board.clock_hz == round(built_hz)


def test_the_processor_model_detects_a_stopped_clock_and_a_64_bit_port():
    with pytest.raises(MismatchError, match="FCLK0 is stopped"):
        Processor(get_fabric("unrolled")).read_word(registers.BASE_ADDRESS)
    processor, board = start_board("unrolled")
    processor.write_word(0xF800_8014, 0xF00)
    with pytest.raises(MismatchError, match="64 bits"):
        board.run(check_vectors(DESIGNS["unrolled"].network, [2]))
    get_fabric.cache_clear()
