import pytest

from muster.model.quantities import (
    GPU,
    MEMORY,
    VCORE,
    QuantityError,
    add,
    format_quantity,
    outcome_amounts,
    parse_amounts,
    parse_quantity,
)


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        (VCORE, "3", 3000),
        (VCORE, "750m", 750),
        (VCORE, 0.1, 100),
        (VCORE, "0.0001", 1),
        (VCORE, 1e-9, 1),
        (VCORE, "1k", 1_000_000),
        (MEMORY, "2.5Gi", 5 * 2**29),
        (MEMORY, "3 G", 3 * 10**9),
        (MEMORY, "010", 10),
        (MEMORY, 2**63 - 1, 2**63 - 1),
        (GPU, "0.29", 290),
        (GPU, 4, 4000),
        ("licence", "1.2", 2),
    ],
)
def test_a_quantity_is_rounded_up_to_its_resources_unit(resource, quantity, amount):
    assert parse_quantity(resource, quantity) == amount


@pytest.mark.parametrize("quantity", ["", "-3", "2e3", "2K", "2GB", "1,5", "100m", "8Ei", 2**63, float("nan"), True])
def test_what_is_no_quantity_of_memory_is_refused(quantity):
    with pytest.raises(QuantityError, match="memory"):
        parse_quantity(MEMORY, quantity)


def test_amounts_are_sorted_under_their_true_names():
    assert list(parse_amounts({"cpu": 1, "gpu": 0, "memory": 5}).items()) == [(MEMORY, 5), (GPU, 0), (VCORE, 1000)]


@pytest.mark.parametrize(
    ("quantities", "cause"),
    [({"cpu": 1, "vcore": 1}, "twice"), ({"a b": 1}, "no resource name"), ({f"r{n}": 1 for n in range(33)}, "limit")],
)
def test_a_bad_map_of_quantities_is_refused(quantities, cause):
    with pytest.raises(QuantityError, match=cause):
        parse_amounts(quantities)


def test_adding_leaves_out_what_comes_to_zero():
    total = {VCORE: 4, MEMORY: 9}
    add(total, {VCORE: 2, MEMORY: 1}, times=-2)
    assert total == {MEMORY: 7}


def test_outcomes_show_devices_and_no_zeros():
    assert outcome_amounts({GPU: 1500, VCORE: 2000, MEMORY: 0}) == {GPU: 1.5, VCORE: 2000}


@pytest.mark.parametrize(("resource", "text"), [(VCORE, "0.25"), (VCORE, "100"), (MEMORY, "1.5Gi"), (MEMORY, "40G")])
def test_a_quantity_is_shown_as_people_write_it(resource, text):
    assert format_quantity(resource, parse_quantity(resource, text)) == text
