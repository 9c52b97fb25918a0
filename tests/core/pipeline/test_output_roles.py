"""The forms in which a model returns several outputs."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from pytest_sensorrobust import GateFailure, SensorRobustError, load_model
from pytest_sensorrobust.operators import additive_drift

ROLES = ["prediction", "lower", "upper", "fault"]
TWO_GASES = np.column_stack([np.arange(11), 100 + np.arange(11)])


def compute_outputs(rows):
    """For the targets 0…10: an error of 1, an interval that covers them from 5 on, and a flag on 9 and 10."""
    values = rows[:, 0]
    return {
        "prediction": np.where(values > 8, np.nan, values + 1),
        "lower": values + 1 - values / 5,
        "upper": values + 2,
        "fault": values > 8,
    }


def assert_expected_metrics(result):
    assert (result.mae, result.availability) == (pytest.approx(1), 9 / 11)
    assert (result.interval_coverage, result.interval_width) == (4 / 9, pytest.approx(1.8))


@pytest.mark.parametrize(
    ("convert", "roles"),
    [
        (dict, None),
        (lambda outputs: dict(reversed(outputs.items())), ROLES),
        (lambda outputs: {name.upper(): values for name, values in outputs.items()} | {"debug": None}, None),
        (lambda outputs: dict(zip("wxyz", outputs.values(), strict=True)), ROLES),
        (lambda outputs: {"debug": 1} | outputs, ROLES),
        (lambda outputs: {"ppb": outputs.pop("prediction")} | outputs, None),
        (lambda outputs: dict(zip("vwxyz", [1, *outputs.values()], strict=True)), ["unused", *ROLES]),
        (lambda outputs: (None, *outputs.values(), 1), ["unused", *ROLES, "unused"]),
        (lambda outputs: np.column_stack([outputs["upper"], *outputs.values()]), ["unused", *ROLES]),
        (lambda outputs: pd.DataFrame(outputs).assign(debug=1), ROLES),
        (lambda outputs: pd.DataFrame(outputs).rename(columns={"prediction": "ppb"}), None),
        (pd.DataFrame, None),
        (lambda outputs: pd.DataFrame(outputs).rename(columns={"prediction": "CO"}), None),
        (lambda outputs: pd.DataFrame(outputs).set_axis(list("wxyz"), axis=1), ROLES),
        (lambda outputs: namedtuple("Outputs", ROLES)(**outputs), None),
        (lambda outputs: tuple(outputs.values()), ROLES),
        (lambda outputs: list(outputs.values()), ROLES),
        (lambda outputs: np.column_stack(list(outputs.values())), ROLES),
        (lambda outputs: np.column_stack(list(outputs.values()))[:, ::-1].tolist(), ROLES[::-1]),
    ],
)
@pytest.mark.parametrize("window", [None, "full"])
def test_each_form_gives_the_same_metrics(make_bench, convert, roles, window):
    options = {"output_roles": roles, "window": window}
    assert_expected_metrics(make_bench(lambda rows: convert(compute_outputs(rows)), options=options).evaluate())


@pytest.mark.parametrize(("fault_columns", "expected"), [([0], [9 / 11, 9 / 11]), ([0, 1], [9 / 11, 10 / 11])])
def test_roles_have_a_column_for_each_gas(make_bench, fault_columns, expected):
    def predict(rows):
        return np.hstack([rows, rows - [1, 2], rows + 1, (rows > [8, 109])[:, fault_columns]])

    result = make_bench(predict, TWO_GASES, TWO_GASES, {"output_roles": ROLES}).evaluate()
    assert (list(result.availability.values()), result.interval_width) == (expected, {"CO": 2, "NO2": 3})


@pytest.mark.parametrize("format_name", ["{role}_{gas}".format, "{gas} {role}".format, lambda role, gas: (role, gas)])
def test_frame_columns_are_matched_by_role_and_gas(make_bench, format_name):
    def predict(rows):
        tables = {"upper": rows + 1, "prediction": rows, "lower": rows - [1, 2]}
        return pd.DataFrame(
            {
                format_name(role=role, gas=gas): table[:, column]
                for role, table in tables.items()
                for gas, column in (("NO2", 1), ("CO", 0))
            }
        )

    result = make_bench(predict, TWO_GASES, TWO_GASES).evaluate()
    assert (result.mae, result.interval_width) == ({"CO": 0, "NO2": 0}, {"CO": 2, "NO2": 3})


def test_target_scaler_applies_to_the_interval(make_bench):
    scaler = StandardScaler().fit([[0], [20]])

    def predict_scaled(rows):
        return {
            role: values if role == "fault" else (values - 10) / 10 for role, values in compute_outputs(rows).items()
        }

    result = make_bench(predict_scaled, np.arange(11) + 0.0, options={"target_scaler": scaler}).evaluate()
    assert (result.mae, result.interval_width) == (pytest.approx(1), pytest.approx(1.8))


def test_decreasing_target_scaler_swaps_the_bounds(make_bench):
    def predict_negated(rows):
        return {"prediction": -rows, "lower": -rows - 1, "upper": 2 - rows}

    scaler = FunctionTransformer(np.negative, np.negative)
    frame = make_bench(predict_negated, options={"target_scaler": scaler}).evaluate().to_frame()
    assert (frame.lower.tolist(), frame.upper.tolist()) == (list(range(-2, 9)), list(range(1, 12)))


@pytest.mark.parametrize(("value", "availability"), [(0.5, 1), (0.51, 9 / 11), (True, 9 / 11), (-3, 1)])
def test_fault_above_one_half_flags_the_row(make_bench, value, availability):
    bench = make_bench(lambda rows: {"prediction": rows, "fault": np.where(rows > 8, value, False)})
    assert bench.evaluate().availability == availability


@pytest.mark.parametrize("role", ["prediction", "fault"])
def test_nan_fails_the_point_unless_its_row_is_flagged(make_bench, role):
    def predict(rows):
        outputs = {"prediction": rows, "fault": 0 * rows}
        return outputs | {role: np.where(rows > 10, np.nan, outputs[role])}

    with pytest.raises(GateFailure, match=r"1 of 11 .*NaN"):
        make_bench(predict).evaluate(additive_drift(0.1))


@pytest.mark.parametrize(
    ("options", "raw_labels"),
    [
        ({"abstain_label": "unknown"}, ["low", "high", "unknown"]),
        ({"abstain_label": -1, "classes": ["low", "high"]}, [0, 1, -1]),
        ({"abstain_label": "unknown", "classes": ["low", "high", "unknown"]}, [0, 1, 2]),
        ({"abstain_label": "unknown", "classes": ["low", "high", "unknown"]}, np.eye(3)),
        ({"output_roles": ["prediction", "fault"], "classes": ["low", "high"]}, [[0, 0], [1, 0], [np.nan, 1]]),
        ({"output_roles": ["prediction", "fault"], "classes": ["low", "high"]}, [[1, 0, 0], [0, 1, 0], [1, 0, 1]]),
    ],
)
def test_classifier_flags_by_label_or_by_fault(make_bench, options, raw_labels):
    def classify(rows):
        return np.array(raw_labels)[np.digitize(rows[:, 0], [4, 9])]

    result = make_bench(classify, targets=5 * ["low"] + 6 * ["high"], options=options, task="classification").evaluate()
    assert (result.accuracy, result.availability) == (8 / 9, 9 / 11)
    assert result.predictions.tolist() == 4 * ["low"] + 5 * ["high"] + 2 * [None]


def test_class_named_fault_stays_a_class(make_bench):
    def classify(rows):
        return pd.DataFrame({"ok": 1 - rows[:, 0] / 10, "fault": rows[:, 0] / 10})

    result = make_bench(classify, targets=6 * ["ok"] + 5 * ["fault"], task="classification").evaluate()
    assert (result.accuracy, result.availability, result.roc_auc) == (1, 1, 1)


@pytest.mark.parametrize(
    ("model", "roles", "message"),
    [
        (lambda rows: rows.repeat(3, axis=1), None, "wrong shape.* set `output_roles`"),
        (lambda rows: (rows, rows), None, "give the role of each as `output_roles`"),
        (lambda rows: rows.repeat(3, axis=1), ROLES, r"returned 3 value\(s\) per row, but output_roles"),
        (lambda rows: {"prediction": rows, "is_fault": rows > 8}, None, "is_fault, so .*`output_roles`"),
        (lambda rows: {"prediction": rows, "flag": rows > 8, "x": rows}, ["prediction", "fault"], "neither by name"),
        (lambda rows: {"mean": rows, "sd": rows}, None, "not clear what the prediction is"),
        (lambda rows: {"prediction": rows, "invalid": rows > 8}, None, "`output_roles`"),
        (lambda rows: pd.DataFrame({"prediction": rows[:, 0], "flag": 0}), None, "`output_roles`"),
        (lambda rows: {"prediction": rows, "logits": rows}, ["prediction", "fault"], "neither by name"),
        (lambda rows: {"logits": rows}, ["prediction", "fault"], r"returned 1 value\(s\)"),
        (lambda rows: {"prediction": rows, "lower": rows}, None, 'both "lower" and "upper"'),
        (lambda rows: {"fault": rows, "prediction": rows}, ["prediction", "unused"], "order of the outputs"),
        (lambda rows: {"prediction": rows, "fault": rows.repeat(2, axis=1)}, None, "must have 1 column"),
        (lambda rows: {"prediction": rows, "fault": np.full(len(rows), "no")}, None, "numbers or booleans"),
        (lambda rows: {"prediction": rows, "fault": rows > rows.mean()}, None, "depends on the other rows"),
        (lambda rows: {"prediction": np.where(rows > 8, np.nan, 3), "fault": rows > 8}, None, "is constant"),
    ],
)
def test_invalid_outputs_name_the_cause(make_bench, model, roles, message):
    with pytest.raises(SensorRobustError, match=message):
        make_bench(model, options={"output_roles": roles}).evaluate()


def test_flag_that_reads_later_rows_is_rejected(make_bench):
    def predict(rows):
        return {"prediction": rows, "fault": np.append(rows[1:, 0] > 8, False)}

    with pytest.raises(SensorRobustError, match="looks ahead"):
        make_bench(predict, options={"window": "full"}).evaluate()


@pytest.mark.parametrize(
    ("roles", "message"),
    [(["predicton"], "Did you mean 'prediction'"), (["fault"], '"prediction"'), (2 * ["prediction"], "at most once")],
)
def test_invalid_output_roles_are_rejected_on_loading(roles, message):
    with pytest.raises(SensorRobustError, match=message):
        load_model(compute_outputs, output_roles=roles)


@pytest.mark.parametrize(
    ("column", "message"),
    [("fault_NO2", "a `fault` column for each of CO, NO2, got those for NO2"), ("heater fault", "not clear")],
)
def test_flag_of_one_gas_or_part_never_stands_for_all(make_bench, column, message):
    def predict(rows):
        return pd.DataFrame({"CO": rows[:, 0], "NO2": rows[:, 1], column: rows[:, 0] > 8})

    with pytest.raises(SensorRobustError, match=message):
        make_bench(predict, TWO_GASES, TWO_GASES).evaluate()


def test_gas_names_order_the_columns_within_a_positional_role(make_bench):
    def predict(rows):
        return pd.DataFrame({"NO2": rows[:, 1], "CO": rows[:, 0], "flag": rows[:, 0] > 8})

    result = make_bench(predict, TWO_GASES, TWO_GASES, {"output_roles": ["prediction", "fault"]}).evaluate()
    assert (result.mae, result.availability["CO"]) == ({"CO": 0, "NO2": 0}, 9 / 11)


@pytest.mark.parametrize("options", [{}, {"classes": ["high", "low"]}, {"output_roles": ["probabilities", "fault"]}])
def test_fault_column_beside_class_scores_is_the_flag(make_bench, options):
    def classify(rows):
        return pd.DataFrame({"low": 1 - rows[:, 0] / 10, "high": rows[:, 0] / 10, "fault": rows[:, 0] == 5})

    result = make_bench(classify, targets=5 * ["low"] + 6 * ["high"], options=options, task="classification").evaluate()
    assert (result.accuracy, result.availability, result.roc_auc) == (1, 10 / 11, 1)


@pytest.mark.parametrize(("role", "scores"), [("probabilities", [0.25, 0.75]), ("logits", [-np.log(3), np.log(3)])])
def test_one_score_with_a_role_is_that_of_the_second_class(make_bench, role, scores):
    result = make_bench(lambda rows: rows, scores, [0, 1], {"output_roles": [role]}, task="classification").evaluate()
    assert (result.accuracy, result.log_loss) == (1, pytest.approx(-np.log(0.75)))


def test_abstain_label_needs_the_spelling_of_the_model(make_bench):
    bench = make_bench(
        lambda rows: np.where(rows > 8, "unknown", "a"),
        targets=11 * ["a"],
        options={"abstain_label": "Unknown"},
        task="classification",
    )
    with pytest.raises(SensorRobustError, match="Use the model's spelling"):
        bench.evaluate()


def make_threshold_bench(make_bench, container, label_key, output_roles=None, **extra_outputs):
    """The label is right on 7 of 11 rows, and the largest probability on all."""

    def classify(rows):
        probability = rows[:, 0] / 10
        scores = {"probabilities": np.column_stack([1 - probability, probability])}
        if container is pd.DataFrame:
            scores = {"probabilities_gas": probability, "probabilities_air": 1 - probability}
        return container({label_key: np.where(probability > 0.95, "gas", "air"), **scores, **extra_outputs})

    options = {"classes": ["air", "gas"], "output_roles": output_roles}
    return make_bench(classify, targets=6 * ["air"] + 5 * ["gas"], options=options, task="classification")


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
@pytest.mark.parametrize(
    ("label_key", "output_roles"), [("label", None), ("prediction", None), ("class", ["prediction", "probabilities"])]
)
def test_label_beside_probabilities_is_scored(make_bench, container, label_key, output_roles):
    result = make_threshold_bench(make_bench, container, label_key, output_roles).evaluate()
    assert (result.accuracy, result.roc_auc) == (7 / 11, 1)


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
@pytest.mark.parametrize("label_key", ["predictions", "predicted_label", "class", "output_label"])
@pytest.mark.parametrize("options", [{}, {"output_roles": ["prediction", "probabilities"], "debug": 0}])
def test_label_without_a_role_is_rejected(make_bench, container, label_key, options):
    with pytest.raises(SensorRobustError, match="`output_roles`"):
        make_threshold_bench(make_bench, container, label_key, **options).evaluate()


@pytest.mark.parametrize("output_roles", [None, ["prediction"]])
@pytest.mark.parametrize("names", [["CO", "other"], ["prediction", "prediction"]])
def test_frame_columns_without_gas_names_are_matched_by_position(make_bench, names, output_roles):
    options = {"output_roles": output_roles}
    bench = make_bench(lambda rows: pd.DataFrame(rows, columns=names), TWO_GASES, TWO_GASES, options)
    assert bench.evaluate().mae == {"CO": 0, "NO2": 0}
