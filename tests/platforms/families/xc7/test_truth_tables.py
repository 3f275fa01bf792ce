import random
from itertools import product

from intesn.platforms.families.xc7.truth_tables import normalise_table


def evaluate_table(table, inputs, values):
    bits = (values.get(name, name) for name in inputs)
    return table >> sum(bit << index for index, bit in enumerate(bits)) & 1


def test_a_simplified_function_is_the_same_function_of_only_the_inputs_that_affect_it():
    rng = random.Random(0)
    for _ in range(300):
        inputs = rng.choices([*"abcdef", False, True], k=rng.randint(1, 6))
        table = rng.getrandbits(64) & rng.getrandbits(64) & rng.getrandbits(64)
        simplified, support = normalise_table(table, inputs)
        cases = [dict(zip("abcdef", bits, strict=True)) for bits in product((0, 1), repeat=6)]
        assert all(
            evaluate_table(table, inputs, case) == evaluate_table(simplified, support, case)
            for case in cases
        )
        for name in support:
            assert any(
                evaluate_table(table, inputs, case)
                != evaluate_table(table, inputs, case | {name: 0})
                for case in cases
            )


def test_the_canonical_form_is_independent_of_pin_order():
    a_and_not_b = normalise_table(0b0010, ["a", "b"])
    assert normalise_table(0b0100, ["b", "a"]) == a_and_not_b
    assert normalise_table(0b0010_0000, ["a", "b", True]) == a_and_not_b
    assert normalise_table(0b0010_0000, ["a", "b", "a"]) == a_and_not_b
    assert normalise_table(0b0100, ["a", "b"]) != a_and_not_b
