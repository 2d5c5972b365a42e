"""Scenarios with known outcomes. Those under yunikorn/ were recorded from Apache YuniKorn 1.8.0; those under field/
are faults that users of other schedulers have reported, and Muster's own rules."""

import json
from pathlib import Path

import pytest

from muster.model.base import SECOND
from muster.model.config import ConfigError, load_config
from tests.core.cluster import checked_run, do, timed

CASES = Path(__file__).parent


def cases(pattern):
    return pytest.mark.parametrize("case", sorted(CASES.glob(pattern)), ids=lambda path: str(path.relative_to(CASES)))


def cut_down(actual, expected, key=None):
    """What `expected` speaks of. Amounts are compared whole, and a list of states allows any of them."""
    if key == "state":
        return expected if actual in expected else actual
    if isinstance(expected, dict) and isinstance(actual, dict) and key != "allocated":
        return {name: cut_down(actual.get(name), value, name) for name, value in expected.items()}
    return actual


@cases("*/*/expected.json")
def test_a_scenario_has_its_outcome(case):
    inputs = [timed(0, do("config.set", config=case.with_name("queues.yaml").read_text()))]
    for line in case.with_name("scenario.jsonl").read_text().splitlines():
        input = json.loads(line)
        inputs.append(timed(input.pop("at"), input))
    known = json.loads(case.read_text())
    simulation, _ = checked_run(inputs, round(known["until"] * SECOND))
    assert cut_down(simulation.outcome(), known["expect"]) == known["expect"]


@cases("configs/valid/*.yaml")
def test_a_valid_configuration_loads(case):
    assert load_config(case.read_text(), "default").queues[0].path == "root"


@cases("configs/invalid/*.yaml")
def test_an_invalid_configuration_is_refused_with_a_line(case):
    with pytest.raises(ConfigError, match="line"):
        load_config(case.read_text(), "default")
