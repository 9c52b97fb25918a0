"""Ten AirSensEUR boxes. The expected values were computed with pandas and scikit-learn alone."""

import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust import Bench, load_model, load_sensor


def read_errors(shared_data, sensor_options, **keywords):
    sensor = load_sensor(
        "recording",
        path=shared_data / "airsenseur-fleet" / "fleet.csv",
        channels=["*_nA"],
        covariates=["T", "RH"],
        target="ref_no2",
        time="time",
        unit_id="unit",
        trained_until="2020-01-25",
        **sensor_options,
    )
    model = load_model(train=make_pipeline(StandardScaler(), Ridge(alpha=1)))
    errors = Bench(model, sensor).evaluate().metrics(**keywords).set_index("unit").mae
    return [*errors[["40458D", "4047D0", "4065ED"]].round(4), round(errors.mean(), 3)]


@pytest.mark.parametrize(
    ("fit", "expected"),
    [
        ("offset", [5.5410, 6.1224, 4.1375, 4.663]),
        ("line", [4.5266, 3.9754, 3.9847, 3.508]),
        ("channels", [3.3435, 2.8683, 3.7288, 4.101]),
        ("direct_standardisation", [4.7189, 5.7686, 4.4192, 3.650]),
        ("refit", [2.6143, 2.8910, 3.0338, 2.771]),
    ],
)
def test_calibrated_errors_match_the_reference(shared_data, fit, expected):
    calibrate = {"where": {"time": {"lt": "2020-01-23"}}, "fit": fit}
    assert read_errors(shared_data, {"trained_units": ["4065D0"]}, calibrate=calibrate) == expected


def test_left_out_errors_match_the_reference(shared_data):
    assert read_errors(shared_data, {}, cross_validate="unit") == [11.0651, 12.3491, 20.0886, 10.288]
