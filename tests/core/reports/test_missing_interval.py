import json

import numpy as np
import pandas as pd

SPEC = """[model]
path = "first_channel:predict"
[sensor]
kind = "recording"
path = "log.csv"
channels = ["a"]
target = "gas"
[check.clean]
require = { max_mae = 10 }
"""


def test_reports_say_that_recording_is_too_short_for_interval(pytester):
    gas = np.random.default_rng(0).uniform(0, 10, 500)
    pd.DataFrame({"gas": gas, "a": gas + np.linspace(0, 1, 500)}).to_csv("log.csv", index=False)
    pytester.makepyfile(first_channel="def predict(inputs): return inputs[:, 0]")
    pytester.makefile(".sensor.toml", gate=SPEC)
    result = pytester.runpytest("--sensor-json=r.json", "--sensor-markdown=r.md", "--sensor-html=r.html")
    result.assert_outcomes(passed=1)
    expected = "the recording is too short for the autocorrelation of its errors"
    (limit,) = json.loads((pytester.path / "r.json").read_text())["checks"][0]["limits"]
    assert (limit["interval"], limit["no_interval_reason"]) == (None, expected)
    for name in ("r.md", "r.html"):
        assert f"none: {expected}" in (pytester.path / name).read_text()
