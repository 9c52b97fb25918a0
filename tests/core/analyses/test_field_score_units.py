"""The field score of two real units, which are too few for virtual units."""

import numpy as np
import pytest

from pytest_sensorrobust import GateFailure


@pytest.fixture
def make_two_unit_bench(make_bench):
    """Unit p is exact on 900 rows. Unit q reads 100 too high on 100 rows."""
    targets = np.random.default_rng(0).uniform(10, 20, 1000)
    values = targets + np.repeat([0, 100], [900, 100])
    return lambda **truth: make_bench(values=values, targets=targets, units={"p": 0, "q": 900}, **truth)


@pytest.mark.parametrize(("skip_units", "expected_mae"), [(("p",), 100), (("q",), 0)])
def test_field_score_excludes_skip_units_of_sensor(make_two_unit_bench, skip_units, expected_mae):
    actual = make_two_unit_bench(skip_units=skip_units).field_score()
    assert actual == pytest.approx(expected_mae, abs=5 + 0.15 * expected_mae)


def test_field_score_excludes_skip_units_of_check(make_two_unit_bench):
    result = make_two_unit_bench().evaluate()
    result.require(max_field_score=30)
    result.require(max_field_score=5, skip_units=["q"])
    with pytest.raises(GateFailure, match="max_field_score"):
        result.require(max_field_score=30, skip_units=["p"])
