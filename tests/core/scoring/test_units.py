"""Limits apply to each unit."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor, make_dataset
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift, stuck_channel

NAN = np.nan


def make_fleet_bench(
    gains=(1, 1, 1),
    offsets=(0, 1, 3),
    hours=12,
    transform=lambda frame: frame,
    model=lambda inputs: inputs[:, 0],
    **options,
):
    """Co-located units A, B, C… with interleaved rows and targets 10, 20, 30, 40."""
    gas, time = np.resize([10.0, 20, 30, 40], hours), pd.date_range("2024-01-01", periods=hours, freq="h")
    units = [
        pd.DataFrame({"time": time, "unit": name, "a": gain * gas + offset, "gas": gas})
        for name, gain, offset in zip("ABCDE", gains, offsets, strict=False)
    ]
    frame = transform(pd.concat(units).sort_values("time", kind="stable").reset_index(drop=True))
    options = {"channels": ["a"], "target": "gas", "time": "time", "unit_id": "unit", "target_unit": "ppb"} | options
    return Bench(model, load_sensor("recording", data=frame, **options))


def test_limits_apply_to_each_unit():
    result = make_fleet_bench().evaluate()
    assert result.mae == {"A": 0, "B": 1, "C": 3}
    assert result.to_frame().groupby("unit").size().to_dict() == {"A": 12, "B": 12, "C": 12}
    with pytest.raises(GateFailure, match=r"clean, unit C: mae is 3 (.|\n)*2 of 3 units pass .*failed: C"):
        result.require(max_mae=2)
    with pytest.raises(GateFailure, match="some gases or units"):
        assert not result.mae > 2


def test_yield_is_fraction_of_units_that_pass_at_every_level():
    bench = make_fleet_bench(offsets=(-3, 0, 3))
    sweep = bench.sweep(additive_drift, -0.05, 0.05, steps=2)  # The span is 36, so this is ±1.8.
    bench.evaluate(additive_drift(0.05)).require(max_mae=4, min_yield=0.66)
    sweep.require(max_mae=4, min_yield=0.33)
    with pytest.raises(GateFailure, match=r"breaks min_yield = 0.66: only 1 of 3 units pass, a yield of 0.3333"):
        sweep.require(max_mae=4, min_yield=0.66)
    assert bench.tolerance(additive_drift, -0.5, 0.5, max_mae=4) == pytest.approx((-1 / 36, 1 / 36), abs=0.001)
    assert bench.tolerance(additive_drift, -0.5, 0.5, max_mae=4, min_yield=0.66) == pytest.approx(
        (-4 / 36, 1 / 36), abs=0.001
    )


def test_unit_without_rows_after_training_fails_unless_skipped():
    options = {
        "transform": lambda frame: frame[(frame.unit != "C") | (frame.time.dt.hour < 4)],
        "trained_until": "2024-01-01T04:00",
    }
    with pytest.raises(GateFailure, match=r"unit C: it has no rows after `trained_until`.*`skip_units`"):
        make_fleet_bench(**options).evaluate().require(max_mae=9, min_coverage=0)
    make_fleet_bench(**options).evaluate().require(max_mae=9, skip_units=["C"])
    make_fleet_bench(**options).evaluate().require(max_mae=9, min_yield=0.6)
    assert make_fleet_bench(skip_units=["C"], **options).evaluate().mae == {"A": 0, "B": 1}


@pytest.mark.parametrize(
    ("missing_count", "message"),
    [(12, r"unit B: no row can be scored \(12 missing input"), (4, "unit B: coverage is 0.6667")],
)
def test_unit_with_missing_inputs_fails(missing_count, message):
    bench = make_fleet_bench(
        transform=lambda frame: frame.assign(a=frame.a.mask((frame.unit == "B") & (frame.time.dt.hour < missing_count)))
    )
    with pytest.raises(GateFailure, match=message):
        bench.evaluate().require(max_mae=9)


def test_training_only_units_are_not_checked():
    assert make_fleet_bench(trained_units=["A"]).evaluate().mae == {"B": 1, "C": 3}


def test_ramp_stuck_channel_and_window_apply_per_unit():
    bench = make_fleet_bench(
        offsets=(0, 0, 0), hours=4, transform=lambda frame: frame[(frame.unit != "C") | (frame.time.dt.hour < 2)]
    )
    assert bench.evaluate(additive_drift(1, shape="ramp")).peak_error == {"A": 30, "B": 30, "C": 30}
    assert bench.evaluate(stuck_channel(0.25)).peak_error == {"A": 10, "B": 10, "C": 10}
    assert make_fleet_bench(model=load_model(lambda inputs: inputs[:, -1, 0], window=3)).evaluate().rows == {
        "A": 10,
        "B": 10,
        "C": 10,
    }


def test_precision_matches_epa_definition():
    result = make_fleet_bench(
        offsets=(-2, 0, 2), hours=4, transform=lambda frame: frame[:-1]
    ).evaluate()  # Three hours have all units.
    assert result.precision_sd == pytest.approx((3 * 8 / (9 - 1)) ** 0.5)
    assert result.precision_cv == pytest.approx(100 * 3**0.5 / 20)
    with pytest.raises(GateFailure, match=r"breaks max_precision_sd = 1.7 ppb at clean: "):
        result.require(max_precision_sd=1.7, min_yield=0.1)


def test_precision_requires_several_units(make_bench):
    with pytest.raises(GateFailure, match="two or more units"):
        make_bench().evaluate().require(max_precision_sd=1)


def test_preset_applies_to_each_unit():
    make_fleet_bench(gains=(0.9, 1, 1.1), offsets=(0, 0, 0), hours=540).evaluate().require(preset="epa-o3")
    with pytest.raises(GateFailure, match=r"min_slope = 0.8 at clean, unit A(.|\n)*not covered: the choice of sites"):
        make_fleet_bench(gains=(0.78, 1, 1.22), offsets=(0, 0, 0), hours=540).evaluate().require(preset="epa-o3")


def test_preset_rejects_duplicate_hours_without_unit_id(make_bench):
    time = np.tile(np.datetime64("2024-01-01T00") + np.arange(300).astype("m8[h]"), 2)
    files = np.repeat(["one", "two"], 300)
    with pytest.raises(SensorRobustError, match="set `unit_id`"):
        make_bench(values=range(600), time=time, columns={"file": files}, target_unit="ppb").evaluate().require(
            preset="epa-o3"
        )


def test_preset_requires_either_precision_sd_or_precision_cv():
    def evaluate_with_background(background):
        def add_background(frame):
            gains = 0.7 + 0.3 * frame.unit.map({"A": 0, "B": 1, "C": 2})
            return frame.assign(gas=frame.gas + background, a=frame.a + gains * background)

        return make_fleet_bench(
            gains=(0.7, 1, 1.3), offsets=(-4.9, 0, 4.9), hours=540, transform=add_background
        ).evaluate()

    assert evaluate_with_background(0).precision_sd > 5 and evaluate_with_background(0).precision_cv > 30
    with pytest.raises(GateFailure, match="breaks max_precision_sd = 5 "):
        evaluate_with_background(0).require(preset="epa-no2")
    assert make_fleet_bench(gains=(0.7, 1, 1.3), offsets=(0, 0, 0), hours=540).evaluate().precision_sd > 5
    make_fleet_bench(gains=(0.7, 1, 1.3), offsets=(0, 0, 0), hours=540).evaluate().require(preset="epa-no2")


def test_simulated_units_support_yield_and_precision_limits():
    result = Bench(lambda inputs: inputs[:, 0], load_sensor("graphene", rows=300)).evaluate()
    errors = result.metrics(units=10).set_index("unit").mae
    result.require(units=10, max_mae=errors.median(), min_yield=0.5)
    with pytest.raises(GateFailure, match="5 of 10 units pass"):
        result.require(units=10, max_mae=errors.median(), min_yield=0.6)
    with pytest.raises(GateFailure, match="precision_sd is"):
        result.require(units=3, max_precision_sd=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_mae": 1, "skip_units": ["D"]}, "Unknown unit 'D'"),
        ({"max_mae": 1, "skip_units": [*"ABC"]}, r"leaves no unit to check, got \['A', 'B', 'C'\]"),
        ({"max_mae": 1, "min_yield": 95}, "at most 1"),
        ({"max_mae": 1, "min_yield": 0}, "above 0"),
        ({"min_yield": 0.5}, "no limit"),
    ],
)
def test_invalid_unit_options_raise(options, message):
    with pytest.raises(SensorRobustError, match=message):
        make_fleet_bench().evaluate().require(**options)


def test_min_yield_with_one_device_raises(make_bench):
    with pytest.raises(SensorRobustError, match="needs several units"):
        make_bench().evaluate().require(max_mae=1, min_yield=0.5)


@pytest.mark.parametrize("one_file_per_unit", [False, True])
def test_airsenseur_units_have_expected_row_counts_and_errors(shared_data, tmp_path, one_file_per_unit):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    path = shared_data / "airsenseur-fleet/fleet.csv"
    source = {"path": path}
    if one_file_per_unit:
        for name, rows in pd.read_csv(path, dtype=str).groupby("unit"):
            rows.drop(columns="unit").to_csv(tmp_path / f"box_{name}.csv", index=False)
        source = {"path": tmp_path / "*.csv", "path_pattern": r"box_(?P<unit>\w+)"}
    options = {"channels": ["*_nA"], "covariates": ["T", "RH"], "target": "ref_no2", "time": "time", "unit_id": "unit"}
    sensor = load_sensor("recording", trained_units=["4065D0"], trained_until="2020-01-25", **source, **options)
    dataset = make_dataset(sensor.training())
    result = Bench(make_pipeline(StandardScaler(), Ridge()).fit(dataset.inputs, dataset.targets), sensor).evaluate()
    unit_names = ["4065D0", "40458D", "4047D0", "406414", "40641B", "40642E", "4065E0", "4065E3", "4065ED", "40816F"]
    expected_maes = [3.7246, 24.1187, 32.3260, 32.0114, 2.3026, 12.7874, 2.1786, 29.3465, 22.2141, 23.5003]
    assert len(dataset.targets) == 651
    assert [result.rows[unit] for unit in unit_names] == [616, 616, 398, 616, 616, 616, 397, 578, 616, 616]
    assert [result.mae[unit] for unit in unit_names] == pytest.approx(expected_maes, abs=5e-5)
    with pytest.raises(GateFailure, match="of 200 units pass"):
        result.require(units=200, max_mae=8, min_yield=0.95, min_coverage=0.5)


def test_unit_with_few_rows_after_training_fails():
    bench = make_fleet_bench(
        hours=30,
        transform=lambda frame: frame[(frame.unit != "C") | (frame.time < "2024-01-01T05")],
        trained_until="2024-01-01T04",
    )
    with pytest.raises(GateFailure, match=r"unit C: its 1 scored rows cover 3.8% of the median unit's time"):
        bench.evaluate().require(max_mae=9)


def test_precision_fails_if_one_unit_stops_early():
    with pytest.raises(GateFailure, match="half of their rows"):
        make_fleet_bench(
            transform=lambda frame: frame[(frame.unit != "C") | (frame.time.dt.hour < 3)]
        ).evaluate().require(max_precision_sd=9)


def test_label_free_limits_apply_to_unlabelled_rows():
    def remove_late_targets(frame):
        is_late = frame.time.dt.hour >= 4
        return frame.assign(gas=frame.gas.mask(is_late), a=frame.a + 50 * (is_late & (frame.unit == "C")))

    bench = make_fleet_bench(offsets=(0, 0, 0), transform=remove_late_targets)
    assert bench.evaluate().precision_sd == pytest.approx(19.518, abs=1e-3)
    with pytest.raises(GateFailure, match=r"precision_sd is 19.52 "):  # √(8 · 50² · 2/3 ÷ 35)
        bench.evaluate().require(max_precision_sd=1)
    with pytest.raises(GateFailure, match="unit C: peak_deviation is 9 "):
        bench.evaluate(multiplicative_drift(0.1)).require(max_peak_deviation=5, max_mae=9)
