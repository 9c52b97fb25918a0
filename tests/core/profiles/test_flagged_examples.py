"""Generated profiles on which the model flags every row."""

import pytest

SPEC = """
[sensor]
kind = "datasheet"
step = "1min"
target = "CO"
profile = { CO = [["1h", 0], ["1h", 50], ["1h", 100]] }
channel.reading = { sensitivity = { CO = 1 } }

[check.c]
profiles = { ranges = { CO = [0, 100] }, duration = "1h" }
fuzz = 40
"""
MODEL_SOURCE = """
def predict(rows):
    return {"prediction": rows, "fault": rows > THRESHOLD}
"""


@pytest.mark.parametrize(
    ("threshold", "limits", "message"),
    [
        (80, "min_availability = 0, max_mae = 1", None),
        (80, "max_mae = 1", "breaks min_availability"),
        (-1, "min_availability = 0, max_mae = 1", "Only 0 of"),
    ],
)
def test_flagged_example_skips_its_limits_on_the_error(project, threshold, limits, message):
    project.write_file("flagging.py", f"THRESHOLD = {threshold}{MODEL_SOURCE}")
    project.write_file("co.sensor.toml", f"{SPEC}require = {{ {limits} }}\n")
    (check,) = project.run_with_reports("--sensor-model=flagging:predict").report["checks"]
    assert check["passed"] is (message is None)
    assert (message or "") in (check["message"] or "")
