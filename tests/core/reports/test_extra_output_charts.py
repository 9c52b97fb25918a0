"""The reports of a model with a flag or with probabilities."""

import pytest

from pytest_sensorrobust._reports import model_charts
from pytest_sensorrobust._types.verdict import ReliabilityBins

MODELS_SOURCE = """
import numpy as np

def flag_above_10(x):
    return {"prediction": x[:, 0], "fault": x[:, 0] > 10}

def classify(x):
    high = np.where(x[:, 0] > 4, 0.9, 0.25)
    return {"probabilities": np.column_stack([1 - high, high]), "fault": x[:, 0] == 0}
"""


@pytest.mark.parametrize("limit", ["max_mae = 3", "min_availability = 0.5"])
def test_error_and_availability_are_plotted_over_the_level(project, limit):
    project.write_file("extra.py", MODELS_SOURCE)
    project.write_spec(f"[check.c]\nperturb.additive_drift = [0, 0.2]\nrequire = {{ {limit} }}\n")
    result = project.run_with_reports("--sensor-model=extra:flag_above_10", "--sensor-html=r.html")
    page = project.read_file("r.html")
    assert "mae over the level" in page
    assert "availability over the level" in page
    assert min(point["metrics"]["availability"] for point in result.report["checks"][0]["points"]) == 9 / 11


def test_classifier_gets_a_reliability_diagram_and_a_column_of_flagged_rows(project, monkeypatch):
    """The reading 0 is flagged, 1…4 are "low" with 0.75, and 5…10 are "high" with 0.9, of which 5 is wrong."""
    plotted_bins = []
    monkeypatch.setattr(model_charts, "plot_reliability", lambda bins, ax: plotted_bins.append(bins))
    project.write_file("extra.py", MODELS_SOURCE)
    rows = [f"{value},{'high' if value > 5 else 'low'}" for value in range(11)]
    project.write_file("labels.csv", "\n".join(["a,gas", *rows, ""]))
    project.write_file(
        "labels.sensor.toml",
        """
model = { path = "extra:classify", classes = ["low", "high"] }
sensor = { kind = "recording", path = "labels.csv", channels = ["a"], target = "gas", task = "classification" }
check.c.require = { max_calibration_error = 0.2 }
""",
    )
    (check,) = project.run_with_reports("--sensor-html=r.html").report["checks"]
    assert "Reliability diagram (clean)" in project.read_file("r.html")
    assert plotted_bins == [ReliabilityBins("clean", pytest.approx([0.75, 0.9]), [1, 5 / 6], [4, 6])]
    assert check["confusion"] == {"labels": ["high", "low", "(flagged)"], "counts": [[5, 0, 0], [1, 4, 1]]}
