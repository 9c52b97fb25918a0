"""Compare files from TensorFlow's converter with Keras's predictions. See files/make_files.py."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from pytest_sensorrobust import SensorRobustError, load_model
from pytest_sensorrobust._cli.main import main
from pytest_sensorrobust.operators import additive_drift

FILES_DIRECTORY = Path(__file__).parent / "files"
KERAS_RESULTS = {
    name: np.array(values, np.float32)
    for name, values in json.loads((FILES_DIRECTORY / "keras.json").read_text()).items()
}
WINDOWS = KERAS_RESULTS["windows"]
ROWS = WINDOWS[:, -1]


def load_tflite(name, **options):
    return load_model(FILES_DIRECTORY / f"{name}.tflite", trust=True, **options)


@pytest.mark.parametrize(
    ("name", "network", "window", "tolerance"),
    [
        ("dense", "dense", None, 1e-5),
        ("dense_int8", "dense", None, 0.05),
        ("dense_int8_inside", "dense", None, 0.05),
        ("gases_int8", "gases", None, 0.02),
        ("convolution_int8", "convolution", 4, 0.05),
        ("lstm", "lstm", 4, 1e-5),
        ("lstm_fused", "lstm_fused", 4, 1e-5),  # Stateful: it must be reset between windows.
    ],
)
def test_predictions_match_keras(name, network, window, tolerance):
    model = load_tflite(name)
    assert (model.window, model.feature_count) == (window, 3)
    with ThreadPoolExecutor(2) as pool:
        for actual in pool.map(model.predictor.predict, [WINDOWS if window else ROWS] * 4):
            np.testing.assert_allclose(actual, KERAS_RESULTS[network], atol=tolerance)


def test_quantised_predictions_match_firmware_arithmetic():
    interpreter = Interpreter(
        str(FILES_DIRECTORY / "dense_int8.tflite"), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    (input_details,), (output_details,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = input_details["quantization"]
    output_scale, output_zero_point = output_details["quantization"]
    expected = []
    rows = 3 * ROWS - 1
    for row in rows.tolist():
        integers = [max(-128, min(127, round(value / scale) + zero_point)) for value in row]
        interpreter.set_tensor(input_details["index"], np.array([integers], np.int8))
        interpreter.invoke()
        expected.append((interpreter.get_tensor(output_details["index"]).item() - output_zero_point) * output_scale)
    assert load_tflite("dense_int8").predictor.predict(rows)[:, 0].tolist() == expected


@pytest.mark.parametrize("name", ["dense_int8", "dense_int8_inside"])
def test_inputs_saturate_outside_calibrated_range(name):
    predictor, rows = (
        load_tflite(name).predictor,
        np.array([[0.5, 0.5, 0.5], [1.5, 0.5, -0.2], [9, 0.5, -9]], np.float32),
    )
    assert predictor.compute_saturation(rows) == pytest.approx(4 / 9)
    in_range, out_of_range, far_out_of_range = predictor.predict(rows)
    assert in_range != out_of_range == far_out_of_range
    assert load_tflite("dense").predictor.compute_saturation(rows) is None


def test_only_quantised_model_saturates_under_drift(make_recording_bench):
    co_targets = ROWS @ [4, 2, -1] + 1
    float_bench, quantised_bench = (
        make_recording_bench(FILES_DIRECTORY / f"{name}.tflite", ROWS, co_targets, trust=True)
        for name in ("dense", "dense_int8")
    )
    assert max(float_bench.evaluate().mae, quantised_bench.evaluate().mae) < 0.1
    assert np.ptp(float_bench.evaluate(additive_drift(2)).predictions) > 1
    assert np.ptp(quantised_bench.evaluate(additive_drift(2)).predictions) == 0


def test_classifier_predicts_configured_classes(make_recording_bench):
    gases = np.array(["CO", "NO2", "O3"])
    expected = gases[KERAS_RESULTS["gases"].argmax(axis=1)]
    bench = make_recording_bench(
        FILES_DIRECTORY / "gases_int8.tflite",
        ROWS,
        expected,
        {"task": "classification"},
        trust=True,
        classes=list(gases),
    )
    assert bench.evaluate().predictions.tolist() == expected.tolist()


def test_stateful_model_runs_stepwise_from_initial_state(make_recording_bench):
    with pytest.raises(SensorRobustError, match=r'is stateful. Set window = "full"'):
        make_recording_bench(FILES_DIRECTORY / "stateful.tflite", ROWS, range(12), trust=True).evaluate()
    bench = make_recording_bench(FILES_DIRECTORY / "stateful.tflite", ROWS, range(12), trust=True, window="full")
    np.testing.assert_allclose(bench.evaluate().predictions, KERAS_RESULTS["stateful"][:, 0], atol=1e-5)
    actual = load_tflite("stateful", window=3).predictor.predict(np.stack([ROWS[:3]] * 2))
    np.testing.assert_allclose(actual, KERAS_RESULTS["stateful"][[2, 2]], atol=1e-5)


def test_invalid_files_and_options_are_rejected(tmp_path):
    with pytest.raises(SensorRobustError, match=r"a TFLite model, which can run code.*trust=True"):
        load_model(FILES_DIRECTORY / "dense.tflite")
    with pytest.raises(SensorRobustError, match="CPU only"):
        load_tflite("dense", device="cuda")
    with pytest.raises(SensorRobustError, match=r"single rows, got windows of shape \(4, 3\). Remove `window`"):
        load_tflite("dense", window=4).predictor.predict(WINDOWS)
    data, path = (FILES_DIRECTORY / "dense.tflite").read_bytes(), tmp_path / "net.tflite"
    for contents, message in (b"<html>Sign in", "not a TFLite file"), (data[: len(data) // 2], "truncated"):
        path.write_bytes(contents)
        with pytest.raises(SensorRobustError, match=message):
            load_model(path, trust=True)


def test_inspect_shows_dtypes_and_quantisation(capsys):
    assert not main(["inspect", str(FILES_DIRECTORY / "convolution_int8.tflite"), "--trust"])
    output = capsys.readouterr().out
    assert "takes     int8 [any, 4, 3], quantised as int8 with scale 0.0039" in output
    assert "zero point -128, from 0 to 0.99" in output
    assert "gives     int8 [any, 1], quantised as" in output


def test_input_ties_are_rounded_away_from_zero():
    quantisation = replace(load_tflite("dense_int8").predictor.input_quantisation, scale=1, zero_point=10)
    values = np.array([0.5, 2.5, -0.5, -2.5, np.nextafter(np.float32(0.5), 0), 2.4, 117.5, np.inf], np.float32)
    assert quantisation.quantise(values).tolist() == [11, 13, 9, 7, 10, 12, 127, 127]
    assert quantisation.compute_saturation(np.array([-138.5, -138.4])) == 0.5


@pytest.mark.parametrize("name", ["convolution_int8", "dense_int8_inside"])
def test_quantised_model_runs_on_reference_kernels(name):
    path = FILES_DIRECTORY / f"{name}.tflite"
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    (input_details,), (output_details,) = interpreter.get_input_details(), interpreter.get_output_details()
    predictor = load_tflite(name).predictor
    samples = np.random.default_rng(0).uniform(size=(100_000, *input_details["shape"][1:])).astype(np.float32)
    is_integer = input_details["dtype"] == np.int8
    interpreter.resize_tensor_input(input_details["index"], samples.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(
        input_details["index"], predictor.input_quantisation.quantise(samples) if is_integer else samples
    )
    interpreter.invoke()
    expected = interpreter.get_tensor(output_details["index"])
    if is_integer:
        expected = predictor.output_quantisation.dequantise(expected)
    np.testing.assert_array_equal(predictor.predict(samples), expected)


def test_output_with_several_scales_is_rejected(tmp_path):
    model = schema.ModelT.InitFromPackedBuf((FILES_DIRECTORY / "gases_int8.tflite").read_bytes())
    graph = model.subgraphs[0]
    graph.operators, graph.outputs = [], [len(graph.tensors)]
    output_tensor = copy.deepcopy(graph.tensors[graph.inputs[0]])
    quantisation = output_tensor.quantization
    quantisation.scale, quantisation.zeroPoint, quantisation.quantizedDimension = [1.0, 2.0, 3.0], [0, 0, 0], 1
    graph.tensors.append(output_tensor)
    model.signatureDefs = None
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    (tmp_path / "net.tflite").write_bytes(builder.Output())
    with pytest.raises(SensorRobustError, match="output must have one scale, got 3"):
        load_model(tmp_path / "net.tflite", trust=True)


def test_saturation_is_reported_after_reshape(tmp_path):
    model = schema.ModelT.InitFromPackedBuf((FILES_DIRECTORY / "dense_int8_inside.tflite").read_bytes())
    graph = model.subgraphs[0]
    operator_code = schema.OperatorCodeT()
    operator_code.builtinCode = operator_code.deprecatedBuiltinCode = schema.BuiltinOperator.RESHAPE
    reshape = schema.OperatorT()
    reshape.opcodeIndex, reshape.inputs, reshape.outputs = len(model.operatorCodes), [len(graph.tensors)], graph.inputs
    reshape.builtinOptionsType, reshape.builtinOptions = schema.BuiltinOptions.ReshapeOptions, schema.ReshapeOptionsT()
    reshape.builtinOptions.newShape = [-1, 3]
    model.operatorCodes.append(operator_code)
    graph.tensors.append(copy.deepcopy(graph.tensors[graph.inputs[0]]))
    graph.operators, graph.inputs = [reshape, *graph.operators], reshape.inputs
    model.signatureDefs = None
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    (tmp_path / "net.tflite").write_bytes(builder.Output())

    predictor = load_model(tmp_path / "net.tflite", trust=True).predictor
    np.testing.assert_allclose(predictor.predict(ROWS), KERAS_RESULTS["dense"], atol=0.05)
    assert predictor.compute_saturation(np.array([[0.5, 0.5, 0.5], [1.5, 0.5, -0.2]])) == pytest.approx(2 / 6)
