"""The text for a violated `min_yield`."""

import pytest

from pytest_sensorrobust._types.formatting import format_failure, format_location
from pytest_sensorrobust._types.verdict import LimitSummary, Verdict


@pytest.fixture
def yield_summary():
    return LimitSummary(
        limit="min_yield",
        metric="yield",
        bound=0.9,
        passed=False,
        value=0.1,
        margin=-0.8,
        point=0,
        where="20 of 200 units",
    )


def test_format_failure_states_passing_units_and_required_yield(yield_summary):
    mae_summary = LimitSummary(
        limit="max_mae", metric="mae", bound=8, passed=False, value=9.5, margin=-1.5, point=0, where="clean, unit 3"
    )
    verdict = Verdict(name="production", model="co.onnx", limits=[yield_summary, mae_summary])
    assert format_failure(verdict).splitlines() == [
        "co.onnx breaks min_yield = 0.9: only 20 of 200 units pass, a yield of 0.1; "
        "at least 0.9 is required (margin -0.8)",
        "co.onnx breaks max_mae = 8 at clean, unit 3: mae is 9.5 (margin -1.5)",
    ]


def test_format_location_labels_unit_count_as_passing(yield_summary):
    assert format_location(yield_summary) == "20 of 200 units pass"
    assert yield_summary.where == "20 of 200 units"
