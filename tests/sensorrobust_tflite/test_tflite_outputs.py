"""Models with several outputs, from TensorFlow's converter. files/make_output_files.py has their weights."""

from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from scipy.special import softmax
from sklearn.metrics import log_loss, mean_absolute_error

from pytest_sensorrobust import SensorRobustError, load_model
from pytest_sensorrobust._cli.main import main

FILES_DIRECTORY = Path(__file__).parent / "files"
ROLES = ["prediction", "lower", "upper", "fault"]
ROWS = np.column_stack([np.linspace(0, 1, 40).round(3), np.tile([0.1, 0.3, 0.45, 0.2, 0.9], 8)])
NOISE = np.random.default_rng(0).normal(0, 2, 40).round(3)
TARGETS = 10 * ROWS[:, 0] + NOISE


def compute_outputs(values):
    return {"prediction": 10 * values, "lower": 9 * values - 1, "upper": 12 * values + 2, "fault": ROWS[:, 1]}


def assert_metrics_match(result, outputs, targets):
    is_available = outputs["fault"] <= 0.5
    prediction, lower, upper = (outputs[role][is_available] for role in ROLES[:3])
    targets = targets[is_available]
    assert result.availability == pytest.approx(0.8)
    assert result.mae == pytest.approx(mean_absolute_error(targets, prediction), rel=1e-4)
    assert result.interval_width == pytest.approx(np.mean(upper - lower), rel=1e-4)
    assert 1 > result.interval_coverage == pytest.approx(np.mean((lower <= targets) & (targets <= upper)))


@pytest.mark.parametrize("has_signature", [True, False])
def test_output_roles_follow_keras_order_not_tensor_order(has_signature, make_recording_bench, tmp_path):
    model = schema.ModelT.InitFromPackedBuf((FILES_DIRECTORY / "outputs_list.tflite").read_bytes())
    assert list(model.subgraphs[0].outputs) != [entry.tensorIndex for entry in model.signatureDefs[0].outputs]
    if not has_signature:
        model.signatureDefs = None
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    (tmp_path / "net.tflite").write_bytes(builder.Output())
    bench = make_recording_bench(tmp_path / "net.tflite", ROWS, TARGETS, trust=True, output_roles=ROLES)
    assert_metrics_match(bench.evaluate(), compute_outputs(ROWS[:, 0]), TARGETS)


@pytest.mark.parametrize("options", [{}, {"output_roles": ROLES[:3]}])
def test_unnamed_outputs_need_a_role_each(options):
    with pytest.raises(SensorRobustError, match=r"returns output_0 .* output_3 .*these 4.*`output_roles`"):
        load_model(FILES_DIRECTORY / "outputs_list.tflite", trust=True, **options)


def test_named_outputs_are_dequantised_by_their_own_scales(make_recording_bench):
    path = FILES_DIRECTORY / "outputs_dict_int8.tflite"
    runner = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF).get_signature_runner()
    ((input_name, input_details),) = runner.get_input_details().items()
    scale, zero_point = input_details["quantization"]
    integers = runner(**{input_name: (np.round(ROWS / scale) + zero_point).clip(-128, 127).astype(np.int8)})
    expected = {}
    for role, details in runner.get_output_details().items():
        scale, zero_point = details["quantization"]
        expected[role] = (integers[role][:, 0].astype(float) - zero_point) * scale
    np.testing.assert_allclose(expected["upper"], 12 * ROWS[:, 0] + 2, atol=0.1)
    assert_metrics_match(make_recording_bench(path, ROWS, TARGETS, trust=True).evaluate(), expected, TARGETS)


def test_stateful_model_returns_every_role_for_each_row(make_recording_bench):
    running_sums = ROWS[:, 0].cumsum()
    targets = 10 * running_sums + NOISE
    bench = make_recording_bench(FILES_DIRECTORY / "outputs_stateful.tflite", ROWS, targets, trust=True, window="full")
    assert_metrics_match(bench.evaluate(), compute_outputs(running_sums), targets)


def test_positive_scores_named_logits_give_probabilities(make_recording_bench):
    path, labels, logits = FILES_DIRECTORY / "outputs_logits.tflite", np.arange(40) % 2, ROWS * [3, 2] + 1
    result = make_recording_bench(path, ROWS, labels, {"task": "classification"}, trust=True).evaluate()
    assert result.log_loss == pytest.approx(log_loss(labels, softmax(logits, axis=1)), rel=1e-5)
    regression_result = make_recording_bench(path, ROWS, logits, trust=True).evaluate()
    np.testing.assert_allclose(regression_result.predictions, logits, rtol=1e-5)


def test_inspect_shows_role_and_quantisation_of_each_output(capsys):
    assert not main(["inspect", str(FILES_DIRECTORY / "outputs_dict_int8.tflite"), "--trust"])
    output = capsys.readouterr().out
    assert "gives     fault: fault (int8 [any, 1]), quantised as int8 with scale 0.0039" in output
    assert "gives     prediction: prediction (int8 [any, 1]), quantised as int8 with scale 0.039" in output
