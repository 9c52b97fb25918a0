"""`train` and `cross_validate`."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor, make_dataset
from pytest_sensorrobust._verdict import run_options
from pytest_sensorrobust.operators import additive_drift

OFFSETS = {"A": (1, 0), "B": (1, 3), "C": (1, 9)}


def train_offset(sensor):
    dataset = make_dataset(sensor)
    offset = (dataset.inputs[:, 0] - dataset.targets).mean()
    return lambda rows: rows[:, 0] - offset


@pytest.fixture
def make_recipe_bench(make_fleet_bench, make_fleet_frame):
    def build_bench(train=train_offset, units=OFFSETS, frame=None, model_options=None, **sensor_options):
        frame = make_fleet_frame(units) if frame is None else frame
        model_options = {"train": train, **(model_options or {})}
        return make_fleet_bench(frame, model_options=model_options, **{"trained_units": None} | sensor_options)

    return build_bench


def test_each_unit_is_scored_by_a_model_of_the_others(make_recipe_bench, read_mae):
    result = make_recipe_bench().evaluate()
    assert read_mae(result, cross_validate="unit") == {"A": 6, "B": 1.5, "C": 7.5}
    result.require(cross_validate="unit", max_mae=7, min_yield=0.6)
    with pytest.raises(GateFailure, match="unit C"):
        result.require(cross_validate="unit", max_mae=7)


def test_only_trained_units_take_part(make_recipe_bench, read_mae):
    assert read_mae(make_recipe_bench(trained_units=["A", "C"]).evaluate(), cross_validate="unit") == {"A": 9, "C": 9}


def test_perturbations_and_calibration_apply_to_the_left_out_unit(make_recipe_bench, read_mae):
    """The span is 39."""
    result = make_recipe_bench().evaluate(additive_drift(0.1))
    assert read_mae(result, cross_validate="unit") == {"A": 2.1, "B": 2.4, "C": 11.4}
    for fit in ("offset", "channels"):
        calibrate = {"where": {"hour": {"lt": 4}}, "fit": fit}
        assert read_mae(result, cross_validate="unit", calibrate=calibrate) == {"A": 3.9, "B": 3.9, "C": 3.9}


def record_folds(make_recipe_bench, units, **sensor_options):
    sensors = []

    def train(sensor):
        sensors.append(sensor)
        return train_offset(sensor)

    result = make_recipe_bench(train, units, **sensor_options).evaluate()
    result.require(cross_validate="unit", max_mae=99)
    result.require(cross_validate="unit", max_mae=99, by="1d", lifetime="1d")
    return sensors


def test_fold_holds_nothing_of_its_unit_or_of_later_rows(make_recipe_bench):
    sensors = record_folds(make_recipe_bench, OFFSETS)
    assert [list(sensor.truth.units) for sensor in sensors] == [["B", "C"], ["A", "C"], ["A", "B"]]
    assert [sensor.read({}).span.tolist() for sensor in sensors] == [[36], [39], [33]]
    assert {len(make_dataset(sensor).targets) for sensor in sensors} == {48}
    assert all(sensor.training() is None for sensor in sensors)


def test_over_20_units_form_10_seeded_folds(make_recipe_bench):
    def list_left_out_offsets(names, seed):
        units = {name: (1, offset) for offset, name in enumerate(names)}
        sensors = record_folds(make_recipe_bench, units, seed=seed)
        return [sorted(units[name][1] for name in units.keys() - sensor.truth.units.keys()) for sensor in sensors]

    names = [f"unit {index:02}" for index in range(21)]
    folds = list_left_out_offsets(names, 0)
    assert (len(folds), sorted(itertools.chain(*folds))) == (10, list(range(21)))
    assert list_left_out_offsets(names[::-1], 0) == folds
    assert list_left_out_offsets(names, 1) != folds
    assert len(list_left_out_offsets(names[:20], 0)) == 20


def test_training_is_seeded_and_leaves_the_global_state(make_recipe_bench, read_mae):
    def train_randomly(sensor):
        offset = random.random() + np.random.rand()
        return lambda rows: rows[:, 0] + offset

    state = random.getstate()
    for train in (train_randomly, ExtraTreesRegressor(2)):
        first, second = (read_mae(make_recipe_bench(train).evaluate(), cross_validate="unit") for _ in range(2))
        assert first == second
    assert random.getstate() == state


def test_progress_counts_the_folds(make_recipe_bench, monkeypatch, capsys):
    monkeypatch.setattr(run_options, "_TRAINING_REFRESH_SECONDS", 0)
    make_recipe_bench().evaluate().require(cross_validate="unit", max_mae=99)
    assert capsys.readouterr().err.splitlines() == ["1/3 models trained", "2/3 models trained"]


def test_train_without_path_uses_all_training_data(make_fleet_bench, make_fleet_frame):
    bench = make_fleet_bench(make_fleet_frame(OFFSETS), None, {"train": train_offset}, trained_units=["A", "B"])
    assert dict(bench.evaluate().mae) == {"A": 1.5, "B": 1.5, "C": 7.5}


def test_fitted_estimator_is_cloned(make_recipe_bench):
    estimator = LinearRegression().fit([[0], [1]], [0, 1])
    make_recipe_bench(estimator).evaluate().require(cross_validate="unit", max_mae=99)
    assert estimator.coef_.tolist() == pytest.approx([1])


@pytest.mark.parametrize("shared_part", ["model", "state"])
def test_recipe_that_reuses_its_model_is_refused(make_recipe_bench, shared_part):
    """Each fold would get the last fit, which has seen the fold's unit."""
    estimator = LinearRegression()

    def train(sensor):
        dataset = make_dataset(sensor)
        estimator.fit(dataset.inputs, dataset.targets)
        return estimator if shared_part == "model" else lambda rows: estimator.predict(rows)

    with pytest.raises(SensorRobustError, match="must build a new model in each call"):
        make_recipe_bench(train).evaluate().require(cross_validate="unit", max_mae=99)


def test_constant_model_cannot_pass_a_relative_limit(make_recipe_bench):
    with pytest.raises(GateFailure):
        make_recipe_bench(DummyRegressor()).evaluate(additive_drift(0.1)).require(
            cross_validate="unit", max_mae_ratio=2
        )


@pytest.mark.parametrize("window", [3, "full"])
def test_window_and_streaming_models_get_their_history(make_recipe_bench, make_fleet_bench, make_fleet_frame, window):
    def predict_sum(rows):
        return rows[:, :, 0].sum(axis=1) if window == 3 else rows[:, 0].cumsum()

    options = {"train": lambda sensor: lambda rows: predict_sum(rows), "window": window}
    result = make_fleet_bench(make_fleet_frame(OFFSETS), predict_sum, options, trained_units=None).evaluate()
    pd.testing.assert_frame_equal(result.metrics(cross_validate="unit"), result.metrics())


def test_exposures_without_a_split_are_cross_validated_on_all_rows(exposure_frame):
    columns = {"channels": ["s"], "target": "gas", "unit_id": "unit", "exposure": "run"}
    sensor = load_sensor("recording", data=exposure_frame, task="classification", **columns)
    model = load_model(
        lambda rows: np.where(rows[:, 1, 0] < 1.5, "beer", "wine"), train=KNeighborsClassifier(1), window=2
    )
    metrics = Bench(model, sensor).evaluate().metrics(cross_validate="unit")
    assert (metrics.accuracy.tolist(), metrics.rows.tolist()) == ([1, 0.5, 1], [12, 12, 12])


def test_units_side_by_side_need_a_split_in_time(make_recipe_bench, make_fleet_frame, read_mae):
    with pytest.raises(SensorRobustError, match="Set `trained_until`"):
        make_recipe_bench(trained_until=None).evaluate().require(cross_validate="unit", max_mae=99)
    frame = make_fleet_frame(OFFSETS)
    frame["time"] += pd.to_timedelta(frame.unit.map({"A": 0, "B": 10, "C": 20}), unit="D")
    result = make_recipe_bench(frame=frame, trained_until=None).evaluate()
    assert read_mae(result, cross_validate="unit") == {"A": 6, "B": 1.5, "C": 7.5}


@pytest.mark.parametrize(
    ("options", "keywords", "message"),
    [
        ({"train": None}, {}, "cross_validate trains models, so it needs the recipe"),
        ({"train": lambda sensor: None}, {}, "must return the model, got None"),
        ({"train": lambda sensor: 1 / 0}, {}, r"`train` \(<lambda>\) raised ZeroDivisionError"),
        ({"train": LinearRegression}, {}, r"Define it as LinearRegression\(\)"),
        ({"train": make_pipeline(FrozenEstimator(DummyRegressor().fit([[0]], [0])))}, {}, "holds a frozen estimator"),
        ({"train": 5}, {}, "must be a function"),
        ({"train": lambda sensor: load_model(lambda rows: rows[:, 0, 0], window=2)}, {}, "with the window of"),
        ({"trained_units": ["A"]}, {}, "at least 2 units"),
        ({}, {"units": 5}, "cannot take units = 5"),
        ({}, {"cross_validate": "file"}, "cross_validate"),
        ({"model_options": {"original": np.sum}}, {"max_mean_disagreement": 1}, "compares the shipped model"),
    ],
)
def test_invalid_recipe_or_check_is_an_error(make_recipe_bench, options, keywords, message):
    with pytest.raises(SensorRobustError, match=message):
        make_recipe_bench(**options).evaluate().require(**{"cross_validate": "unit", "max_mae": 99} | keywords)


@pytest.mark.parametrize("wrap", [load_model, make_pipeline])
def test_reused_estimator_in_a_new_wrapper_is_refused(make_recipe_bench, wrap):
    forest = ExtraTreesRegressor(1, warm_start=True)

    def train(sensor):
        dataset = make_dataset(sensor)
        forest.n_estimators += 1
        return wrap(forest.fit(dataset.inputs, dataset.targets))

    with pytest.raises(SensorRobustError, match="must build a new model in each call"):
        make_recipe_bench(train).evaluate().require(cross_validate="unit", max_mae=99)


def test_fold_omits_the_times_of_its_unit(make_recipe_bench, make_fleet_frame, read_mae):
    """A and B stand side by side, and C and D ten days later."""
    frame = make_fleet_frame({"A": (1, 0), "B": (1, 2), "C": (1, 10), "D": (1, 20)})
    frame["time"] += pd.to_timedelta(frame.unit.map({"A": 0, "B": 0.01, "C": 10, "D": 10}), unit="D")
    result = make_recipe_bench(frame=frame, trained_until=None).evaluate()
    assert read_mae(result, cross_validate="unit") == {"A": 15, "B": 13, "C": 9, "D": 19}


def test_loaded_model_inherits_the_classes(exposure_frame):
    def train(sensor):
        return load_model(lambda rows: np.eye(2)[(rows[:, 1, 0] < 1.5) * 1], window=2)

    columns = {"channels": ["s"], "target": "gas", "unit_id": "unit", "exposure": "run"}
    sensor = load_sensor("recording", data=exposure_frame, task="classification", **columns)
    result = Bench(load_model(train=train, window=2, classes=["wine", "beer"]), sensor).evaluate()
    assert result.metrics(cross_validate="unit").accuracy.tolist() == [1, 0.5, 1]


@pytest.mark.parametrize("read", [lambda result: result.mae, lambda result: result.predictions], ids=["mae", "rows"])
def test_recipe_without_training_data_has_no_model_of_its_own(make_fleet_bench, read):
    options = {"trained_units": None, "trained_until": None}
    result = make_fleet_bench(None, None, {"train": LinearRegression()}, **options).evaluate(additive_drift(0.1))
    result.require(calibrate={"where": {"hour": {"lt": 8}}, "fit": "refit"}, max_mae=99, max_mean_deviation=99)
    with pytest.raises(SensorRobustError, match="has `train` and no `path`"):
        read(result)


def test_calibration_value_is_validated_under_cross_validation(make_recipe_bench):
    with pytest.raises(SensorRobustError, match="no row has hour = 99"):
        make_recipe_bench().evaluate().require(
            cross_validate="unit", calibrate={"where": {"hour": [0, 1, 99]}}, max_mae=9
        )


def test_training_of_a_recipes_sensor_is_explained(make_recipe_bench):
    with pytest.raises(SensorRobustError, match="is the training data itself"):
        make_recipe_bench(lambda sensor: train_offset(sensor.training())).evaluate().metrics(cross_validate="unit")


@pytest.mark.parametrize(("where", "passing_count"), [({"hour": {"lt": 8}, "unit": ["A", "B"]}, 2), ({"hour": 0}, 0)])
def test_failed_refit_needs_no_default_model(make_fleet_bench, where, passing_count):
    options = {"trained_units": None, "trained_until": None}
    result = make_fleet_bench(None, None, {"train": LinearRegression()}, **options).evaluate()
    with pytest.raises(GateFailure, match=f"{passing_count} of 3 units pass"):
        result.require(calibrate={"where": where, "fit": "refit"}, max_mae=0.1)


def test_trained_on_scores_the_later_rows_of_every_trained_unit(make_fleet_frame, read_mae, tmp_path):
    frame = make_fleet_frame(OFFSETS)
    frame.loc[frame.hour >= 24, "s"] += 100.5
    frame[frame.hour < 24].to_csv(tmp_path / "training.csv", index=False)

    def evaluate(units):
        frame[(frame.hour >= 24) & frame.unit.isin(units)].to_csv(tmp_path / "later.csv", index=False)
        files = {"path": tmp_path / "later.csv", "trained_on": tmp_path / "training.csv"}
        sensor = load_sensor("recording", channels=["s"], target="gas", time="time", unit_id="unit", **files)
        return Bench(load_model(train=train_offset), sensor).evaluate()

    assert read_mae(evaluate(["A", "B", "C"]), cross_validate="unit") == {"A": 94.5, "B": 99, "C": 108}
    with pytest.raises(SensorRobustError, match="has no rows of B"):
        evaluate(["A", "C"]).require(cross_validate="unit", max_mae=99)
