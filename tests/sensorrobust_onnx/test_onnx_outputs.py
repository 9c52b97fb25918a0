"""Graphs with several outputs. The classifiers have the structure that skl2onnx and onnxmltools export."""

import numpy as np
import onnx
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss, mean_absolute_error

from pytest_sensorrobust import SensorRobustError
from pytest_sensorrobust._cli.main import main

ROLES = ["prediction", "lower", "upper", "fault"]
ROWS = np.column_stack([np.arange(40) / 2, np.tile([0, 0, 0, 0, 1], 8)])
TARGETS = 10 * ROWS[:, 0] + np.random.default_rng(0).normal(0, 2, 40).round(3)
CLASSIFICATION = {"task": "classification"}
CONSTANTS = """float[2,1] gain = {10, 0}, float[2,1] second = {0, 1}, float one = {1}, float two = {2},
    float half = {0.5}, int64 last = {-1}, int64[1] zero = {0}"""
# The prediction `y` is 10 × feature 0 of `rows`, and feature 1 is the flag.
VALUE_NODES = """y = MatMul(rows, gain) low = Sub(y, one) high = Add(y, two) level = MatMul(rows, second)
    flag = Greater(level, half)"""
FLAG_TYPE_CODES = {"float": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9}


@pytest.fixture
def save_graph(tmp_path):
    def save_file(graph):
        header = '<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 1]> g '
        onnx.save(onnx.parser.parse_model(header + graph), tmp_path / "net.onnx")
        return tmp_path / "net.onnx"

    return save_file


def build_regressor(names, flag_type="bool", batch="N"):
    prediction, lower, upper, fault = names
    shape = f"[{batch},1]"
    return f"""(float[{batch},2] rows) => (float{shape} {upper}, {flag_type}{shape} {fault}, float{shape} {prediction},
        float{shape} {lower}) <{CONSTANTS}> {{ {VALUE_NODES} {prediction} = Identity(y) {lower} = Identity(low)
        {upper} = Identity(high) {fault} = Cast<to={FLAG_TYPE_CODES[flag_type]}>(flag) }}"""


def assert_metrics_match(result, first_row=0):
    is_available = ROWS[first_row:, 1] == 0
    prediction, targets = 10 * ROWS[first_row:, 0][is_available], TARGETS[first_row:][is_available]
    assert result.availability == pytest.approx(is_available.mean())
    assert result.mae == pytest.approx(mean_absolute_error(targets, prediction), rel=1e-5)
    assert result.interval_width == pytest.approx(3)
    assert result.interval_coverage == pytest.approx(np.mean((prediction - 1 <= targets) & (targets <= prediction + 2)))


@pytest.mark.parametrize("flag_type", FLAG_TYPE_CODES)
@pytest.mark.parametrize(
    ("names", "output_roles", "batch"),
    [(ROLES, None, "N"), (["ppb", *ROLES[1:]], None, 1), ("abcd", ["upper", "fault", "prediction", "lower"], 7)],
)
def test_outputs_get_roles_by_name_or_position(names, output_roles, batch, flag_type, save_graph, make_recording_bench):
    path = save_graph(build_regressor(names, flag_type, batch))
    assert_metrics_match(make_recording_bench(path, ROWS, TARGETS, output_roles=output_roles).evaluate())


@pytest.mark.parametrize(
    ("outputs", "output_roles"),
    [
        ("float[N,1] y, float[N,1] low, float[N,1] high", None),
        ("float[N,1] y, bool[N,1] flag", None),
        ("float[1,N,1] layered, bool[N,1] flag", None),
        ("float[1,N,1] layered, int64[N,1] code", None),
        ("float[N,1] y, float[N,1] low, float[N,1] high, bool[N,1] flag", ROLES[:3]),
        ("float[N,1] y, bool[N,1] fault", ROLES),
        ("float[N,1] y, uint8[N,1] byte", None),
        ("float[N,1] y, bool[N,1] flag", ["prediction"]),
        ("float[N,1] y, bool[N,1,1] deep_flag", None),
        ("float[N,1] y, float[N,1,1] deep_level", None),
        ("float[N,2] logits, int64[N,1] code", None),
        ("float[N,2] scores, int64[N,1] code", None),
        ("float[N,2] logits, int64[N,1] other_index", None),
        ("int64[N,1] label, bool[N,1] flag", None),
        ("int64[N,1] label, float[N,2] scores, bool[N,1] flag", None),
    ],
)
def test_ambiguous_outputs_error_names_output_roles(outputs, output_roles, save_graph, make_recording_bench):
    path = save_graph(f"""(float[N,2] rows) => ({outputs}) <{CONSTANTS}> {{ {VALUE_NODES} fault = Identity(flag)
        logits = Identity(rows) scores = Softmax(rows) label = ArgMax<axis=1>(rows) other_head = Neg(rows)
        other_index = ArgMax<axis=1>(other_head) axis = Constant<value_ints=[1]>()
        deep_flag = Unsqueeze(flag, axis) deep_level = Unsqueeze(level, axis)
        layered = Unsqueeze(y, zero) code = Cast<to=7>(flag) byte = Cast<to=2>(flag) }}""")
    with pytest.raises(SensorRobustError, match="`output_roles`"):
        make_recording_bench(path, ROWS, TARGETS, output_roles=output_roles).evaluate()


def test_unused_role_ignores_a_boolean_output(save_graph, make_recording_bench):
    path = save_graph(f"(float[N,2] rows) => (bool[N,1] flag, float[N,1] y) <{CONSTANTS}> {{ {VALUE_NODES} }}")
    result = make_recording_bench(path, ROWS, TARGETS, output_roles=["unused", "prediction"]).evaluate()
    np.testing.assert_array_equal(result.predictions, 10 * ROWS[:, 0])


@pytest.mark.parametrize("state_input", ["", ", float[1,N,2] initial"])
@pytest.mark.parametrize("window", [3, "full"])
def test_recurrent_state_takes_no_role(window, state_input, save_graph, make_recording_bench):
    shape, source = ("[N,T,1]", "x") if window == "full" else ("[N,1]", "final")
    path = save_graph(f"""(float[N,T,2] x{state_input}) => (float{shape} y, float[1,N,2] state, float{shape} low,
        float{shape} high, bool{shape} flag) <{CONSTANTS}> {{ final = Gather<axis=1>(x, last)
        state = Unsqueeze(final, zero) rows = Identity({source}) {VALUE_NODES} }}""")
    result = make_recording_bench(path, ROWS, TARGETS, window=window, output_roles=ROLES).evaluate()
    assert_metrics_match(result, 2 if window == 3 else 0)


def test_each_output_is_dequantised_by_its_own_scale(save_graph, make_recording_bench, capsys):
    path = save_graph(f"""(float[N,2] rows) => (uint8[N,1] prediction, int8[N,1] lower, uint8[N,1] upper,
        uint8[N,1] fault) <{CONSTANTS}, float five = {{5}}, float step = {{0.01}}, int8 shift = {{-100}},
        uint8 offset = {{20}}> {{ {VALUE_NODES} prediction = QuantizeLinear(y, five, offset)
        lower = QuantizeLinear(low, one, shift) upper = QuantizeLinear(high, one, offset)
        fault = QuantizeLinear(level, step, offset) }}""")
    assert_metrics_match(make_recording_bench(path, ROWS, TARGETS).evaluate())
    assert not main(["inspect", str(path)])
    output = capsys.readouterr().out
    assert "gives     lower: lower (int8 ['N', 1]), quantised as int8 with scale 1 and zero point -100" in output


def test_output_scale_does_not_apply_to_fault(save_graph, make_recording_bench):
    path = save_graph(f"""(float[N,2] rows) => (int16[N,1] a, int16[N,1] b) <{CONSTANTS}> {{ {VALUE_NODES}
        a = Cast<to=5>(y) b = Cast<to=5>(flag) }}""")
    bench = make_recording_bench(path, ROWS, ROWS[:, 0], output_roles=["prediction", "fault"], output_scale=0.1)
    assert (bench.evaluate().availability, bench.evaluate().mae) == pytest.approx((0.8, 0))


def build_linear_classifier(transform, *, has_zipmap=False, name="probabilities"):
    """The logits of the classes 7 and 3 are the two features."""
    output, last_node = f"float[N,2] {name}", f"{name} = Identity(scores)"
    if has_zipmap:
        output = f"seq(map(int64, float)) {name}"
        last_node = f"{name} = ai.onnx.ml.ZipMap<classlabels_int64s=[7, 3]>(scores)"
    return f"""(float[N,2] x) => (int64[N] label, {output}) {{
        label, scores = ai.onnx.ml.LinearClassifier<classlabels_ints=[7, 3], coefficients=[1.0, 0.0, 0.0, 1.0],
        intercepts=[0.0, 0.0], post_transform="{transform}">(x) {last_node} }}"""


CLASSIFIER_ROWS = np.random.default_rng(1).uniform(1, 3, (40, 2)).round(3)
LABELS = np.where(CLASSIFIER_ROWS[:, 0] > 2, 7, 3)
EXPECTED_LABELS = np.array([7, 3])[CLASSIFIER_ROWS.argmax(axis=1)]
EXPECTED_LOG_LOSS = log_loss(LABELS, softmax(CLASSIFIER_ROWS, axis=1)[:, ::-1])
# skl2onnx exports an MLP, a k-NN or an ensemble like this, with the labels in a constant.
LOOKUP_CLASSIFIER = """(float[N,2] x) => (int64[N] label, float[N,2] probabilities)
    <int32[2] classes = {7, 3}, int64[1] shape = {-1}> { probabilities = Softmax(x) index = ArgMax<axis=1>(x)
    selected = ai.onnx.ml.ArrayFeatureExtractor(classes, index) flat = Reshape(selected, shape)
    label = Cast<to=7>(flat) }"""


@pytest.mark.parametrize(
    ("graph", "output_roles"),
    [
        (build_linear_classifier("SOFTMAX"), None),
        (build_linear_classifier("SOFTMAX", has_zipmap=True, name="output_probability"), None),
        (build_linear_classifier("SOFTMAX", has_zipmap=True), ["prediction", "probabilities"]),
        (build_linear_classifier("NONE", name="logits"), None),
        (build_linear_classifier("NONE"), ["prediction", "logits"]),
        (LOOKUP_CLASSIFIER, None),
        (LOOKUP_CLASSIFIER.replace("label", "a").replace("probabilities", "b"), None),
        (build_linear_classifier("SOFTMAX", name="b").replace("label,", "a,"), None),
    ],
)
def test_scores_beside_label_give_log_loss(graph, output_roles, save_graph, make_recording_bench):
    bench = make_recording_bench(save_graph(graph), CLASSIFIER_ROWS, LABELS, CLASSIFICATION, output_roles=output_roles)
    assert bench.evaluate().predictions.tolist() == EXPECTED_LABELS.tolist()
    assert bench.evaluate().log_loss == pytest.approx(EXPECTED_LOG_LOSS, rel=1e-5)


@pytest.mark.parametrize("has_zipmap", [True, False])
def test_decision_values_named_probabilities_are_unused(has_zipmap, save_graph, make_recording_bench):
    path = save_graph(build_linear_classifier("NONE", has_zipmap=has_zipmap))
    result = make_recording_bench(path, CLASSIFIER_ROWS, LABELS, CLASSIFICATION).evaluate()
    assert result.predictions.tolist() == EXPECTED_LABELS.tolist()
    assert "log_loss" not in result.metrics()
    with pytest.raises(SensorRobustError, match=r"returns only labels.*`output_roles`"):
        _ = result.log_loss


def test_single_output_named_logits_serves_both_tasks(save_graph, make_recording_bench):
    path = save_graph("(float[N,2] x) => (float[N,2] logits) { logits = Identity(x) }")
    result = make_recording_bench(path, CLASSIFIER_ROWS, LABELS, CLASSIFICATION, classes=[7, 3]).evaluate()
    assert result.log_loss == pytest.approx(EXPECTED_LOG_LOSS, rel=1e-5)
    regression_result = make_recording_bench(path, CLASSIFIER_ROWS, CLASSIFIER_ROWS).evaluate()
    np.testing.assert_allclose(regression_result.predictions, CLASSIFIER_ROWS, rtol=1e-6)
    assert "log_loss" not in regression_result.metrics()


def test_inspect_lists_outputs_without_roles(save_graph, capsys):
    assert main(["inspect", str(save_graph(build_regressor("abcd")))])
    captured = capsys.readouterr()
    assert "gives     c (float ['N', 1])\ngives     d (bool ['N', 1])\n" in captured.out
    assert "`output_roles`" in captured.err
