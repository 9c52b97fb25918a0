import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import SensorRobustError, load_sensor, simulate
from pytest_sensorrobust.operators import early_life_drift


def make_recording(ohms, **options):
    data = pd.DataFrame({"a": ohms, "b": ohms})
    return load_sensor("recording", data=data, channels=["a", "b"], **options)


@pytest.mark.parametrize(
    ("material", "growth"),
    [("SnO2_RGTO", 2.76), ("SnO2_RGTO_1", 2.58), ("SnO2Au_RGTO", 1.5367), ("SnO2Au_NW", 2.0537), ("CuO_NW", 1.3028)],
)
def test_material_baseline_growth_applies_to_selected_channels(material, growth):
    table = simulate(make_recording([100.0, 40.0, 100.0]), early_life_drift(50, material=material, channels=["a"]))
    assert table["a"][[0, 2]].tolist() == pytest.approx([100 * growth] * 2)
    assert table["b"].tolist() == [100, 40, 100]


def test_drift_scales_response():
    # The erratic CuO sensor's ΔR/R0 falls from 0.70 on day 1 to 0.54 on day 8.
    aged = simulate(make_recording([np.nan, 100.0, 170.0]), early_life_drift(7, material="CuO_NW"))["a"].dropna()
    assert aged.iloc[1] / aged.iloc[0] == pytest.approx(1.54)


def test_explicit_baseline_overrides_first_reading():
    aged = simulate(make_recording([170.0, 100.0], baseline=100), early_life_drift(50, material="CuO_NW"))["a"]
    assert aged.tolist() == pytest.approx([130.28 * 1.3, 130.28])


@pytest.mark.parametrize(
    ("ohms", "material", "message"),
    [
        ([1.0, 2.0], None, "requires `material`, one of: SnO2Au_RGTO, "),
        ([1.0, 2.0], "cuo nw", "Did you mean 'CuO_NW'"),
        ([1.0, -2.0], "CuO_NW", "resistances greater than 0, got a minimum of -2 in channel 'a'"),
    ],
)
def test_invalid_material_or_readings_are_rejected(ohms, material, message):
    with pytest.raises(SensorRobustError, match=message):
        simulate(make_recording(ohms), early_life_drift(10, material=material))
