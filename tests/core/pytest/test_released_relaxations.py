"""Relaxations against the report that version 0.2.0 wrote."""

import json

import pytest


@pytest.fixture
def list_relaxations(pytester, repo):
    """A function that applies (old text, new text) pairs to the released spec, and runs it."""
    (repo / "tests/released/fleet").copy_into(pytester.path)

    def run_spec(*replacements):
        spec_path = pytester.path / "fleet/fleet.toml"
        for old_text, new_text in replacements:
            spec_path.write_text(spec_path.read_text().replace(old_text, new_text))
        options = "--sensor-spec=fleet/fleet.toml", "--sensor-compare=fleet/report.json", "--sensor-json=new.json"
        pytester.runpytest(*options)
        entries = json.loads((pytester.path / "new.json").read_text())["relaxations"]
        return [f"{entry['check']}: {entry['text']}" for entry in entries]

    return run_spec


def test_unchanged_spec_lists_nothing(list_relaxations):
    assert list_relaxations() == []


def test_loosened_spec_lists_what_the_report_proves(list_relaxations):
    assert list_relaxations(
        ("max_mae = 3, min_yield = 0.6, max_peak_deviation = 2", "max_mae = 30, min_yield = 0.3, min_coverage = 0.1"),
        ("units = 3", "units = 2"),
        ("[check.alarm]", "[check.alarm]\nskip_units = ['b']"),
        ('"12d"', '"6d"'),
        ("[0.05]", "[0.01]"),
    ) == [
        "real_units: max_mae was raised from 3 to 30",
        "real_units: max_peak_deviation was removed (it was 2)",
        "real_units: min_coverage was lowered from its default 0.75 to 0.1",
        "real_units: min_yield was lowered from 0.6 to 0.3",
        "virtual_units: `units` was lowered from 3 to 2",
        "alarm: `skip_units` now includes b",
        "lifetime: `lifetime` was shortened from 12d to 6d",
        "recalibration: additive_drift no longer includes the level 0.05",
    ]
