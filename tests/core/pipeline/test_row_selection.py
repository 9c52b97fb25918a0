import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, make_dataset, simulate
from pytest_sensorrobust._loading.user_features import SensorWithFeatures
from pytest_sensorrobust._types.sensor import UserFeatures
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift

NAN = np.nan


def attach_features(sensor, function):
    return SensorWithFeatures(sensor, UserFeatures(function))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    rows=st.lists(st.tuples(*[st.integers(0, 6)] * 3), min_size=1, max_size=40),
    window=st.integers(1, 4),
)
def test_windows_match_reference_loop(array_sensor, rows, window):
    # In each tuple, a 6 marks a missing value, a missing target and a segment start, respectively.
    values = [NAN if row[0] == 6 else index for index, row in enumerate(rows)]
    targets = [NAN if row[1] == 6 else index for index, row in enumerate(rows)]
    starts = [index for index, row in enumerate(rows) if index == 0 or row[2] == 6]
    expected = [
        values[index - window + 1 : index + 1]
        for index in range(window - 1, len(rows))
        if not np.isnan([targets[index], *values[index - window + 1 : index + 1]]).any()
        and not any(index - window + 1 < start <= index for start in starts)
    ]
    sensor = array_sensor(values, targets, starts=starts, span=[1])
    if not expected:
        with pytest.raises(SensorRobustError, match="No row"):
            make_dataset(sensor, window=window)
        return
    dataset = make_dataset(sensor, window=window)
    assert dataset.inputs[:, :, 0].tolist() == expected
    assert dataset.targets.tolist() == [window_values[-1] for window_values in expected]


def test_training_rows_fill_windows_but_are_not_scored(make_bench):
    bench = make_bench(lambda inputs: inputs[:, 0, 0], options={"window": 2}, is_training=np.arange(11) < 8)
    assert bench.evaluate().predictions.tolist() == [7, 8, 9]


class RunningSum:
    total = 0.0

    def predict(self, rows):
        sums = self.total + rows[:, 0].cumsum()
        self.total = sums[-1]
        return sums


@pytest.mark.parametrize("model", [RunningSum, RunningSum(), RunningSum().predict])
def test_streaming_state_resets_at_each_sequence_and_survives_a_missing_input(make_bench, model):
    options = {"window": "full", "warmup": 1}
    bench = make_bench(model, [1, 2, 3, 10, 20, NAN, 5, 6], None, options, starts=[0, 3])
    assert bench.evaluate().predictions.tolist() == [3, 6, 30, 35, 41]
    assert bench.evaluate(multiplicative_drift(1)).predictions.tolist() == [6, 12, 60, 70, 82]


@pytest.mark.parametrize(
    ("model", "window", "expected"),
    [(lambda inputs: inputs.sum(axis=(1, 2)), 2, [5, 30]), (lambda inputs: inputs.sum(), "full", [6, 30])],
)
def test_each_exposure_has_one_prediction(make_bench, model, window, expected):
    bench = make_bench(model, [1, 2, 3, 10, 20], options={"window": window}, starts=[0, 3], per_exposure=True)
    assert bench.evaluate().predictions.tolist() == expected


def test_multi_row_exposure_without_features_or_window_is_rejected(make_bench):
    with pytest.raises(SensorRobustError, match="Each exposure needs one prediction"):
        make_bench(starts=[0, 3], per_exposure=True)


@pytest.mark.parametrize("features", [lambda raw: raw.diff(), lambda raw: raw.diff().dropna()])
def test_features_are_computed_per_segment_after_perturbation(array_sensor, features):
    sensor = attach_features(array_sensor([1, 2, 4, 100, 103], range(5), starts=[0, 3]), features)
    result = Bench(lambda inputs: inputs[:, 0], sensor).evaluate(multiplicative_drift(1, shape="step"))
    assert (result.predictions.tolist(), result.targets.tolist()) == ([2, 4, 6], [1, 2, 4])


def test_features_that_drop_rows_without_an_index_are_rejected(array_sensor):
    sensor = attach_features(array_sensor(range(5), range(5)), lambda raw: raw.to_numpy()[1:])
    with pytest.raises(SensorRobustError, match="unclear which are gone"):
        make_dataset(sensor)


@pytest.mark.parametrize(
    "features", [lambda raw: raw.max(), lambda raw: {"max": raw["a"].max()}, lambda raw: [raw["a"].max()]]
)
def test_features_may_reduce_exposure_to_one_row(array_sensor, features):
    sensor = array_sensor([1, 5, 2, 7, 3], [0, 0, 0, 1, 1], starts=[0, 3], per_exposure=True)
    assert make_dataset(attach_features(sensor, features)).inputs.tolist() == [[5], [7]]


def test_nan_feature_under_drift_fails_instead_of_dropping_rows(array_sensor):
    sensor = attach_features(array_sensor(range(5), range(5)), lambda raw: raw.where(raw >= 0))
    with pytest.raises(GateFailure, match="feature 'a' is not finite"):
        Bench(lambda inputs: np.nan_to_num(inputs[:, 0]), sensor).evaluate(additive_drift(-0.1))


def test_scalers_are_applied_by_name_and_never_refitted(array_sensor):
    import pandas as pd
    from sklearn.preprocessing import MinMaxScaler

    input_scaler = MinMaxScaler().fit(pd.DataFrame({"b": [0, 100], "a": [0, 1]}))
    target_scaler = MinMaxScaler().fit([[0], [10]])
    model = load_model(
        lambda inputs: inputs[:, -1, 0], window=1, input_scaler=input_scaler, target_scaler=target_scaler
    )
    bench = Bench(model, array_sensor([[0, 20], [1, 70]], [2, 7]))
    assert bench.evaluate(additive_drift(1)).predictions == pytest.approx([7, 12])


def test_simulate_prefixes_raw_column_when_feature_has_same_name(array_sensor):
    sensor = attach_features(array_sensor([1, 3], [5, 6]), lambda raw: 10 * raw)
    assert simulate(sensor, additive_drift(0.5)).to_dict("list") == {"raw_a": [2, 4], "a": [20, 40], "CO": [5, 6]}
