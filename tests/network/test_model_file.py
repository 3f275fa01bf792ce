"""Any model file, however corrupt, gives a working network or one clear error."""

import io
import json
import random
import tracemalloc
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from intesn import limits
from intesn.errors import InputError
from intesn.hardware.design import Design
from intesn.network import Budget, Inputs, Outputs, Reference, load_model, save_model
from intesn.network.units import TrainingFile
from intesn.network.vectors import check_vectors
from intesn.sim.examples import random_network

NETWORKS = [
    replace(
        random_network(code="ramp", features="pooled", lags=(0, 1), window=4, hop=2),
        inputs=Inputs(offset=[0], gain=[1], centre=[0], half_range=[1], names=("x",)),
        outputs=Outputs(scale=[1, 1, 1], offset=[0, 0, 0], labels=["a", "b", "c"]),
        notes={"accuracy": 0.5},
    ),
    random_network(heads=0, feedback_shift=2),
]
FUZZ_VALUES = [None, True, -1, 0, 3, 2**70, 1.5, float("nan"), "", "state", [], [1], {}]
FUZZ_VALUES += [{"array": "header"}, {"json": 1}, {"json": {}}, {"part": "Tap", "fields": {}}]
FUZZ_ARRAYS = [np.zeros(0), np.array(3), np.array(["a"]), np.ones((2, 2), bool), np.full(3, np.inf)]
FUZZ_ARRAYS += [np.full(3, 2**64 - 1, np.uint64), np.zeros(3, "i4,i4"), np.zeros(3, "M8[s]")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def save_and_unpack(network, path):
    save_model(network, path)
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def write_archive(path, header, arrays):
    text = header if isinstance(header, str) else json.dumps(header)
    np.savez(path, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def can_load(path):
    """Return whether the file loads. Check that it then runs, or that the error names the file."""
    try:
        network = load_model(path)
    except InputError as error:
        assert str(path) in str(error)
        return False
    (piece,) = check_vectors(network, (3,))
    (results,) = Reference(network).run([piece])
    network.to_values(results.scores)
    network.to_samples(piece.samples)
    assert Design(network, 1).identity
    save_model(network, path)
    return True


def iter_json_keys(node):
    """Yield each container in a JSON value, with each of its keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from iter_json_keys(node[key])


@pytest.mark.parametrize("network", NETWORKS, ids=["classifier", "generator"])
class TestFuzz:
    def test_corrupt_bytes_never_load_as_a_different_model(self, network, path):
        rng, identity = random.Random(0), Design(network, network.neurons, baked=True).identity
        save_model(network, path)
        original, rejected_count = path.read_bytes(), 0
        for _ in range(400):
            start = rng.randrange(len(original))
            end = rng.choice([start, start + 1, start + 4, len(original)])
            path.write_bytes(
                original[:start] + rng.randbytes(rng.choice([0, 1, 4])) + original[end:]
            )
            if can_load(path):
                assert Design(load_model(path), network.neurons, baked=True).identity == identity
            else:
                rejected_count += 1
        assert rejected_count > 200

    def test_any_header_value_loads_or_is_rejected(self, network, path):
        rng = random.Random(0)
        header, arrays = save_and_unpack(network, path)
        outcomes = set()
        for node, key in list(iter_json_keys(header)):
            original = node[key]
            for value in rng.sample(FUZZ_VALUES, 6):
                node[key] = value
                write_archive(path, header, arrays)
                outcomes.add(can_load(path))
            node[key] = original
        assert outcomes == {True, False}

    def test_any_array_loads_or_is_rejected(self, network, path):
        header, arrays = save_and_unpack(network, path)
        outcomes = set()
        for name, array in arrays.items():
            for value in *FUZZ_ARRAYS, array[1:], array[None], array.byteswap(), array[::-1]:
                write_archive(path, header, arrays | {name: value})
                outcomes.add(can_load(path))
        assert outcomes == {True, False}


def measure_failed_load(path):
    tracemalloc.start()
    try:
        with pytest.raises(InputError) as caught:
            load_model(path)
        return str(caught.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("<i8", (1 << 27,)),
        ("<i8", (1 << 40, 1 << 40)),
        ("<U100000000", (1,)),
        ("<i8", (-1 << 14,) * 2),
    ],
)
def test_a_small_file_that_claims_a_huge_array_allocates_nothing(dtype, shape, path):
    save_model(NETWORKS[0], path)
    member = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        member, {"descr": dtype, "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("huge.npy", member.getvalue())
    message, peak = measure_failed_load(path)
    assert "claims more data than it holds" in message
    assert peak < 1 << 20


def test_a_file_that_unpacks_past_the_limit_is_rejected_unread(path, monkeypatch):
    header, arrays = save_and_unpack(NETWORKS[0], path)
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez_compressed(path, header=text, padding=np.zeros(1 << 23, np.uint8), **arrays)
    monkeypatch.setattr(limits, "MODEL_BYTES", 1 << 22)
    message, peak = measure_failed_load(path)
    assert "limit of 4,194,304 bytes" in message
    assert peak < 1 << 20


@pytest.mark.parametrize(
    ("field", "limit"),
    [("channels", limits.CHANNELS), ("levels", limits.LEVELS), ("kappa", limits.KAPPA)],
)
def test_a_size_past_its_limit_is_rejected_with_the_limit(field, limit, path):
    header, arrays = save_and_unpack(NETWORKS[0], path)
    (node,) = (node for node, key in iter_json_keys(header) if key == field)
    node[field] = limit + 1
    write_archive(path, header, arrays)
    with pytest.raises(InputError, match=f"{field} must be from 1 to {limit:,}"):
        load_model(path)


def test_a_pickle_is_never_loaded(path):
    marker_path = path.with_name("unpickled")

    class TouchOnUnpickle:
        def __reduce__(self):
            return marker_path.touch, ()

    header, arrays = save_and_unpack(NETWORKS[0], path)
    write_archive(path, header, arrays | {"network.readout.bias": np.array([TouchOnUnpickle()])})
    with pytest.raises(InputError, match="pickle"):
        load_model(path)
    assert not marker_path.exists()


def test_a_newer_format_asks_for_an_upgrade(path):
    write_archive(path, {"intesn": 4, "network": {"part": "NotInventedYet"}}, {})
    with pytest.raises(InputError, match="format 4; upgrade intesn"):
        load_model(path)


@pytest.mark.parametrize("depth", [900, 100_000])
def test_a_deeply_nested_header_is_rejected(depth, path):
    write_archive(path, '{"intesn": 1, "network": ' + "[" * depth + "]" * depth + "}", {})
    assert not can_load(path)


def test_only_a_file_with_a_new_field_has_format_3(path):
    assert save_and_unpack(replace(NETWORKS[0], file=TrainingFile()), path)[0]["intesn"] == 2
    file = TrainingFile(options={"time_unit": "ms"})
    for changes in {"file": file}, {"step_names": ("t0", "t1")}:
        assert save_and_unpack(replace(NETWORKS[0], **changes), path)[0]["intesn"] == 3
        assert {name: getattr(load_model(path), name) for name in changes} == changes


def test_a_custom_board_is_stored_by_its_name(path):
    board = SimpleNamespace(name="my-board", platform="my_module:Platform")
    save_model(replace(NETWORKS[0], budget=Budget(board)), path)
    assert load_model(path).budget == Budget("my-board")
