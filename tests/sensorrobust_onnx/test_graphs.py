import json
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError, load_model

onnx = pytest.importorskip("onnx")

ROWS = np.array([[1, 2], [3, 4], [5, 6], [7, 8], [9, 0]], np.float32)
LINEAR_GRAPH = "(float[{batch},2] x) => (float[{batch},1] y) <float[2,1] w = {{10, 1}}> {{ y = MatMul(x, w) }}"
CLASSIFIER_NODE = """label, scores = ai.onnx.ml.LinearClassifier<classlabels_{labels},
    coefficients=[0.0, 1.0, 1.0, 0.0], intercepts=[0.0, 0.0]>(x)"""


def parse_graph(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 1]> g {graph}')


@pytest.fixture
def load_predictor(tmp_path):
    def save_and_load(graph, **options):
        if isinstance(graph, str):
            graph = parse_graph(graph)
        onnx.save(graph, tmp_path / "net.onnx")
        return load_model(tmp_path / "net.onnx", **options).predictor

    return save_and_load


@pytest.mark.parametrize("batch", ["N", 1, 2, 5, 8])
def test_graph_runs_with_any_batch_size(batch, load_predictor):
    predictor = load_predictor(LINEAR_GRAPH.format(batch=batch))
    assert predictor.predict(ROWS)[:, 0].tolist() == [12, 34, 56, 78, 90]
    assert (predictor.window, predictor.feature_count, predictor.thread_safe) == (None, 2, True)


def test_window_is_flattened_for_rank_2_input(load_predictor):
    assert load_predictor(LINEAR_GRAPH.format(batch="N")).predict(ROWS[:, :, None])[:, 0].tolist() == [
        12,
        34,
        56,
        78,
        90,
    ]


def test_window_is_read_from_graph_and_state_output_is_skipped(load_predictor):
    predictor = load_predictor("""(double[N,5,2] x) => (double[N,5,2] state, double[N] y) {
        state = Identity(x) y = ReduceMax<axes=[1, 2], keepdims=0>(x) }""")
    assert (predictor.window, predictor.feature_count, predictor.dtype) == (5, 2, np.float64)
    assert predictor.predict(np.stack([ROWS, -ROWS]).astype(float)).tolist() == [9, 0]


def test_dynamically_quantised_graph_runs_single_samples(load_predictor):
    predictor = load_predictor(
        "(float[N,2] x) => (float[N,2] y) { q, scale, zero = DynamicQuantizeLinear(x) y = Cast<to=1>(q) }"
    )
    assert predictor.predict(ROWS).max(axis=1).tolist() == [255] * 5


def test_dropout_in_training_mode_is_rejected(load_predictor):
    graph = "(float[N,2] x) => (float[N,2] y) <float p = {{0.5}}, bool on = {{{}}}> {{ y = Dropout(x, p, on) }}"
    np.testing.assert_array_equal(load_predictor(graph.format(0)).predict(ROWS), ROWS)
    with pytest.raises(SensorRobustError, match=r"Dropout in training mode.*eval"):
        load_predictor(graph.format(1))


@pytest.mark.parametrize(("environment", "expected"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_telemetry_setting_precedes_runtime_import(environment, expected, tmp_path, monkeypatch):
    (tmp_path / "net.onnx").write_bytes(b"graph")
    (tmp_path / "onnxruntime.py").write_text(
        "import os; print(os.environ['ORT_DISABLE_TELEMETRY'], flush=True); os._exit(0)"
    )
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    command = [sys.executable, "-c", "import pytest_sensorrobust; pytest_sensorrobust.load_model('net.onnx')"]
    assert subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment, text=True).strip() == expected


def test_column_inputs_are_fed_by_name(load_predictor):
    predictor = load_predictor("(float[N,1] co, float[N,1] rh) => (float[N,1] y) { y = Sub(co, rh) }")
    assert predictor.feature_names == ["co", "rh"]
    assert predictor.predict(ROWS)[:, 0].tolist() == [-1, -1, -1, -1, 9]


@pytest.mark.parametrize(
    ("label_type", "labels", "classes"),
    [("int64", "ints=[3, 7]", [3, 7]), ("string", 'strings=["a", "b"]', ["a", "b"])],
)
def test_classifier_returns_labels(label_type, labels, classes, load_predictor):
    predictor = load_predictor(
        f"(float[N,2] x) => (float[N,2] scores, {label_type}[N] label) {{ {CLASSIFIER_NODE.format(labels=labels)} }}"
    )
    assert predictor.classes == classes
    assert predictor.predict(ROWS).tolist() == [classes[0]] * 4 + [classes[1]]


def test_classifier_with_zipmap_returns_labels(load_predictor):
    predictor = load_predictor(f"""(float[N,2] x) => (int64[N] label, seq(map(int64, float)) probabilities) {{
        {CLASSIFIER_NODE.format(labels="ints=[3, 7]")}
        probabilities = ai.onnx.ml.ZipMap<classlabels_int64s=[3, 7]>(scores) }}""")
    assert predictor.predict(ROWS).tolist() == [3, 3, 3, 3, 7]


def test_external_weights_are_loaded_and_validated(tmp_path):
    model = parse_graph(LINEAR_GRAPH.format(batch="N"))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.array([[1], [10]], np.float32), "w"))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    predictor = load_model(tmp_path / "net.onnx").predictor
    assert predictor.extra_files == [tmp_path / "weights.bin"]
    assert predictor.predict(ROWS)[0] == 21
    del predictor
    (tmp_path / "weights.bin").write_bytes(b"1234")
    with pytest.raises(SensorRobustError, match="Copy it again with its weights"):
        load_model(tmp_path / "net.onnx")
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(SensorRobustError, match=r"'weights.bin', which is missing"):
        load_model(tmp_path / "net.onnx")


def test_weights_outside_directory_are_rejected(load_predictor):
    model = parse_graph(LINEAR_GRAPH.format(batch="N"))
    model.graph.initializer[0].external_data.add(key="location", value="../weights.bin")
    with pytest.raises(SensorRobustError, match="outside its directory"):
        load_predictor(model)


def test_file_truncated_at_any_length_is_rejected(tmp_path):
    data = parse_graph(LINEAR_GRAPH.format(batch="N")).graph.SerializeToString()
    serialised_model = onnx.helper.make_model(onnx.GraphProto.FromString(data)).SerializeToString()
    for length in range(1, len(serialised_model)):
        (tmp_path / "net.onnx").write_bytes(serialised_model[:length])
        with pytest.raises(SensorRobustError, match="truncated"):
            load_model(tmp_path / "net.onnx")


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(float[N,2] x) => (float[N,2] a, float[N,2] b) { a = Abs(x) b = Neg(x) }", "not clear what the prediction"),
        ("(float[N,2] x, float[N,2] h) => (float[N,2] y) { y = Add(x, h) }", r"takes x .*, h .*Export it with one"),
        ("(float[N,2] x) => (float[N,2] y) { y = Invented(x) }", "cannot load net.onnx.*Invented"),
        ("(float[N,2] x) => (float[2,N] y) { y = Transpose(x) }", "first axis must be the batch"),
        ("(float[N,T,2] x) => (float[N,T,2] y) { y = Abs(x) }", "set `window`"),
        ("(float[N,3] x) => (float[N,3] y) { y = Abs(x) }", r"cannot take inputs of shape \(5, 2\)"),
    ],
)
def test_invalid_graph_error_names_cause(graph, message, load_predictor):
    with pytest.raises(SensorRobustError, match=message):
        load_predictor(graph).predict(ROWS)


def test_unavailable_device_is_rejected(load_predictor):
    with pytest.raises(SensorRobustError, match="cannot use the device 'mps'"):
        load_predictor(LINEAR_GRAPH.format(batch="N"), device="mps")


@pytest.fixture
def save_graph(tmp_path):
    def save_file(graph):
        onnx.save(parse_graph(graph), tmp_path / "net.onnx")
        return tmp_path / "net.onnx"

    return save_file


def test_flattened_skl2onnx_output_is_reshaped(save_graph, make_recording_bench):
    graph = """(float[N,2] x) => (float[M,1] y) <float[2,2] w = {10, 0, 1, -1}, int64[2] column = {-1, 1}> {
        gases = MatMul(x, w) y = Reshape(gases, column) }"""
    actual = make_recording_bench(save_graph(graph), ROWS, ROWS).evaluate().predictions
    assert actual.tolist() == [[12, -2], [34, -4], [56, -6], [78, -8], [90, 0]]


STATEFUL_GRAPH = """(float[{batch},{steps},2] x, float[1,{batch},2] h0) => (float[1,{batch},2] hn, float[{batch}] y)
    <int64[1] time = {{1}}, int64[2] rest = {{0, 2}}> {{
    total = ReduceSum<keepdims=0>(x, time) hn = Add(h0, total) y = ReduceSum<keepdims=0>(hn, rest) }}"""


@pytest.mark.parametrize("batch", ["N", 1, 3])
def test_state_inputs_are_zero_for_each_window(batch, save_graph, make_recording_bench):
    bench = make_recording_bench(save_graph(STATEFUL_GRAPH.format(batch=batch, steps=2)), ROWS, range(5))
    assert bench.evaluate().predictions.tolist() == [10, 18, 26, 24]


def test_single_step_stateful_graph_is_rejected(save_graph, make_recording_bench):
    with pytest.raises(SensorRobustError, match=r"one step and its state.*dynamic time axis"):
        load_model(save_graph(STATEFUL_GRAPH.format(batch="N", steps=1)))
    bench = make_recording_bench(save_graph(STATEFUL_GRAPH.format(batch="N", steps="T")), ROWS, range(5), window=4)
    assert bench.evaluate().predictions.tolist() == [36, 42]


def test_leading_axis_of_size_one_is_removed(save_graph, make_recording_bench):
    graph = "(float[N,2] x) => (float[1,N,1] y) <float[1,2,1] w = {10, 1}> { y = MatMul(x, w) }"
    assert make_recording_bench(save_graph(graph), ROWS, range(5)).evaluate().predictions.tolist() == [
        12,
        34,
        56,
        78,
        90,
    ]


@pytest.mark.parametrize("window_options", [{}, {"window": 3}])
def test_layout_hint_resolves_swapped_axes(window_options, save_graph, make_recording_bench):
    graph = """(float[N,2,3] x) => (float[N,1] y) <float[6,1] w = {1, 0, 0, 0, 0, 100}> {
        flat = Flatten(x) y = MatMul(flat, w) }"""
    with pytest.raises(SensorRobustError, match='Set layout = "features first"'):
        make_recording_bench(save_graph(graph), ROWS, range(5), **window_options)
    bench = make_recording_bench(save_graph(graph), ROWS, range(5), layout="features first", **window_options)
    assert bench.evaluate().predictions.tolist() == [601, 803, 5]  # The oldest of s0, and the newest of s1.


def test_copy_hint_resolves_symlinked_weights(tmp_path):
    model = parse_graph(LINEAR_GRAPH.format(batch="N"))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.array([[1], [10]], np.float32), "w"))
    model_directory = tmp_path / "release"
    model_directory.mkdir()
    onnx.save(model, model_directory / "net.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    link_target = (model_directory / "weights.bin").rename(tmp_path / "cached")
    (model_directory / "weights.bin").symlink_to(link_target)
    with pytest.raises(SensorRobustError, match=r"replace weights\.bin with a copy of the link's target"):
        load_model(model_directory / "net.onnx")
    (model_directory / "weights.bin").unlink()
    link_target.copy(model_directory / "weights.bin")
    assert load_model(model_directory / "net.onnx").predictor.predict(ROWS)[0] == 21


def test_keras_export_matches_keras_predictions(repo):
    files_directory = repo / "tests/sensorrobust_tflite/files"
    keras_results = json.loads((files_directory / "keras.json").read_text())
    actual = load_model(files_directory / "dense.onnx").predictor.predict(
        np.array(keras_results["windows"], np.float32)[:, -1]
    )
    np.testing.assert_allclose(actual, keras_results["dense"], atol=1e-5)


QUANTISATION_INPUTS = np.array([[1, 2], [3.1, -4], [70, -100]], np.float32)


@pytest.mark.parametrize("input_type", ["int8", "float"])
def test_scales_are_read_from_graph(input_type, load_predictor):
    input_nodes = {
        "int8": "v = DequantizeLinear(x, s, z)",
        "float": "q = QuantizeLinear(x, s, z) v = DequantizeLinear(q, s, z)",
    }[input_type]
    graph = f"""({input_type}[N,2] x) => (uint8[N,2] y)
        <float s = {{0.5}}, int8 z = {{10}}, float t = {{2}}, uint8 u = {{100}}> {{
        {input_nodes} y = QuantizeLinear(v, t, u) }}"""
    predictor = load_predictor(graph)
    # The input saturates at (127 − 10) / 2 = 58.5 and (−128 − 10) / 2 = −69.
    # The output has steps of 2, and ties round to even.
    assert predictor.predict(QUANTISATION_INPUTS).tolist() == [[0, 2], [4, -4], [58, -68]]
    assert predictor.compute_saturation(QUANTISATION_INPUTS) == pytest.approx(2 / 6)
    assert predictor.compute_saturation(np.array([[58.5, -69]])) == 0
    with pytest.raises(SensorRobustError, match=r"has a scale in the graph. Remove `input_scale`"):
        load_predictor(graph, input_scale=1)


def test_per_feature_scales_follow_layout(load_predictor):
    graph = """(uint8[N,2,2] x) => (float[N,4] y) <float[2] s = {0.5, 2}, uint8[2] z = {0, 0}> {
        v = DequantizeLinear<axis=1>(x, s, z) y = Flatten(v) }"""
    features_by_time = np.array([[[1.4, 2.6], [1.4, 3.2]]])
    assert load_predictor(graph, layout="features first").predict(features_by_time).tolist() == [[1.5, 2.5, 2, 4]]
    with pytest.raises(SensorRobustError, match="the graph has no scale"):  # The scales are along the time axis.
        load_predictor(graph.replace("axis=1", "axis=2"), layout="features first")


def test_scale_options_are_applied_and_validated(load_predictor):
    graph = "(uint8[N,2] x) => (int32[N,1] y) <uint8[2,1] w = {2, 1}> { y = MatMulInteger(x, w) }"
    with pytest.raises(SensorRobustError, match=r"is uint8, and the graph has no scale.*`input_scale`"):
        load_predictor(graph)
    options = {"input_scale": [0.25, 1], "input_zero_point": [0, 4]}
    with pytest.raises(SensorRobustError, match=r"is int32, and the graph has no scale.*`output_scale`"):
        load_predictor(graph, **options)
    predictor = load_predictor(graph, **options, output_scale=0.5, output_zero_point=4)
    assert predictor.predict(QUANTISATION_INPUTS)[:, 0].tolist() == [
        (8 + 6 - 4) / 2,
        (24 + 0 - 4) / 2,
        (510 + 0 - 4) / 2,
    ]
    assert predictor.compute_saturation(QUANTISATION_INPUTS) == pytest.approx(2 / 6)
    for invalid_options, message in (
        ({"input_scale": 0}, "above 0, got 0"),
        ({"input_scale": [1, 2, 3]}, "one for each of the 2"),
    ):
        with pytest.raises(SensorRobustError, match=message):
            load_predictor(graph, **invalid_options, output_scale=1)
    with pytest.raises(SensorRobustError, match="`input_zero_point` must be in the range of uint8, got -128"):
        load_predictor(graph, input_scale=1, input_zero_point=-128, output_scale=1)


def test_float_graph_has_no_quantisation(load_predictor):
    assert load_predictor(LINEAR_GRAPH.format(batch="N")).compute_saturation(ROWS) is None
    with pytest.raises(SensorRobustError, match=r"is not an integer tensor. Remove `input_scale`"):
        load_predictor(LINEAR_GRAPH.format(batch="N"), input_scale=1)


def test_statically_quantised_graph_predicts_and_reports_saturation(save_graph, tmp_path):
    from onnxruntime import quantization

    class CalibrationReader(quantization.CalibrationDataReader):
        batches = iter([{"x": ROWS}])

        def get_next(self):
            return next(self.batches, None)

    with warnings.catch_warnings(action="ignore"):
        quantization.quantize_static(
            save_graph(LINEAR_GRAPH.format(batch="N")), tmp_path / "int8.onnx", CalibrationReader()
        )
    predictor = load_model(tmp_path / "int8.onnx").predictor
    np.testing.assert_allclose(predictor.predict(ROWS)[:, 0], [12, 34, 56, 78, 90], atol=0.5)
    assert (predictor.compute_saturation(ROWS), predictor.compute_saturation(ROWS + 2)) == (0, 0.2)


@pytest.mark.parametrize(
    "layout_nodes",
    [
        "r = Reshape(x, shape)",
        "r = Transpose<perm=[0, 2, 1]>(x)",
        "r = Flatten(x)",
        "t = Unsqueeze(x, axes) u = Squeeze(t, axes) r = Identity(u)",
    ],
)
def test_saturation_is_reported_after_layout_operators(layout_nodes, load_predictor):
    predictor = load_predictor(f"""(float[N,3,2] x) => (float[N,6] y)
        <float s = {{0.5}}, int8 z = {{10}}, int64[2] shape = {{-1, 6}}, int64[1] axes = {{1}}> {{
        {layout_nodes} q = QuantizeLinear(r, s, z) v = DequantizeLinear(q, s, z) y = Flatten(v) }}""")
    assert sorted(predictor.predict(QUANTISATION_INPUTS[None])[0]) == [-69, -4, 1, 2, 3, 58.5]
    assert predictor.compute_saturation(QUANTISATION_INPUTS) == pytest.approx(2 / 6)


@pytest.mark.parametrize(
    ("first_node", "axis", "expected"),
    [
        ("Transpose<perm=[0, 2, 1]>(x)", 1, pytest.approx(1 / 6)),  # Only -100 / 0.5 is outside int8.
        ("Transpose<perm=[0, 2, 1]>(x)", 2, None),  # The scales are along the time axis.
        ("Reshape(x, shape)", 2, None),
        ("Neg(x)", 2, None),
    ],
)
def test_per_feature_scales_are_followed_only_through_transpose(first_node, axis, expected, load_predictor):
    predictor = load_predictor(f"""(float[N,2,2] x) => (float[N,4] y)
        <float[2] s = {{1, 0.5}}, int8[2] z = {{0, 0}}, int64[3] shape = {{-1, 2, 2}}> {{ r = {first_node}
        q = QuantizeLinear<axis={axis}>(r, s, z) v = DequantizeLinear<axis={axis}>(q, s, z) y = Flatten(v) }}""")
    assert predictor.compute_saturation(QUANTISATION_INPUTS) == expected
