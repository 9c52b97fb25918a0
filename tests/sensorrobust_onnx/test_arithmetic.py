"""Quantised and float16 graphs must compute what the ONNX specification defines, on any CPU."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

from pytest_sensorrobust import GateFailure, SensorRobustError, load_model
from pytest_sensorrobust.operators import multiplicative_drift

# The graph, the shapes of its weights, and the shape of one sample.
NETWORKS = {
    "MatMul": ("(float[N,8] x) => (float[N,8] y) { h = MatMul(x, w) y = MatMul(h, w) }", {"w": (8, 8)}, (8,)),
    "Gemm": ("(float[N,8] x) => (float[N,4] y) { y = Gemm(x, w, b) }", {"w": (8, 4), "b": (4,)}, (8,)),
    "Conv": (
        """(float[N,4,6] x) => (float[N,32] y) <int64[1] axis = {3}> {
            image = Unsqueeze(x, axis) h = Conv(image, w, b) y = Flatten(h) }""",
        {"w": (8, 4, 3, 1), "b": (8,)},
        (4, 6),
    ),
    "LSTM": (
        """(float[N,3,8] x) => (float[N,4] y) <int64[1] axis = {0}> { steps = Transpose<perm=[1, 0, 2]>(x)
            states, h = LSTM<hidden_size=8>(steps, w, r) last = Squeeze(h, axis) y = MatMul(last, v) }""",
        {"w": (1, 32, 8), "r": (1, 32, 8), "v": (8, 4)},
        (3, 8),
    ),
}


def parse_graph(graph, opset=21):
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {graph}")


@pytest.fixture
def save_graph(tmp_path):
    def save_file(graph, opset=21):
        onnx.save(parse_graph(graph, opset), tmp_path / "net.onnx")
        return tmp_path / "net.onnx"

    return save_file


class CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._batches = iter([{"x": samples}])

    def get_next(self):
        return next(self._batches, None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("mode", ["QDQ QInt8", "QDQ QUInt8", "QOperator QInt8", "QOperator QUInt8", "dynamic"])
@pytest.mark.parametrize("network", NETWORKS)
def test_quantised_graph_matches_reference_evaluator(network, mode, per_channel, tmp_path):
    graph, weight_shapes, sample_shape = NETWORKS[network]
    random, float_model = np.random.default_rng(0), parse_graph(graph)
    del float_model.opset_import[1:]
    for name, shape in weight_shapes.items():
        weights = random.uniform(-1, 1, shape).astype(np.float32)
        float_model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    samples = random.uniform(-1, 1, (20, *sample_shape)).astype(np.float32)
    float_path, path = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    onnx.save(float_model, float_path)
    with warnings.catch_warnings(action="ignore"):
        if mode == "dynamic":
            quantization.quantize_dynamic(float_path, path, per_channel=per_channel)
        else:
            format_name, type_name = mode.split()
            quantization.quantize_static(
                float_path,
                path,
                CalibrationReader(samples),
                quant_format=quantization.QuantFormat[format_name],
                activation_type=quantization.QuantType[type_name],
                per_channel=per_channel,
            )
    reference_model, relative_tolerance = onnx.load(path), 1 / 250  # One quantisation step.
    if any(node.domain == "com.microsoft" for node in reference_model.graph.node):  # The evaluator lacks these.
        reference_model, relative_tolerance = float_model, 0.015
    evaluator = ReferenceEvaluator(reference_model)
    expected = np.concatenate([evaluator.run(None, {"x": sample[None]})[0] for sample in samples])
    actual = load_model(path).predictor.predict(samples)
    np.testing.assert_allclose(actual, expected, atol=relative_tolerance * np.ptp(expected))


@pytest.mark.parametrize(
    ("nodes", "functions"),
    [
        ("y = MatMulInteger(x, w)", ""),
        ("negated = Neg(w) computed = Neg(negated) y = MatMulInteger(x, computed)", ""),
        (
            """y = If(condition) <then_branch = a () => (int32[N,1] p) { p = MatMulInteger(x, w) },
                else_branch = b () => (int32[N,1] q) { q = MatMulInteger(x, w) }>""",
            "",
        ),
        (
            "y = local.Product(x, w)",
            '<domain: "local", opset_import: ["": 21]> Product (a, b) => (c) { c = MatMulInteger(a, b) }',
        ),
    ],
)
def test_integer_product_exceeds_16_bits(nodes, functions, save_graph):
    constants = "int8[2,1] w = {127, 126}, bool condition = {1}"
    path = save_graph(f"(uint8[N,2] x) => (int32[N,1] y) <{constants}> {{ {nodes} }} {functions}")
    predictor = load_model(path, input_scale=1, output_scale=1).predictor
    assert predictor.predict(np.array([[255.0, 254], [1, 0]])).tolist() == [[255 * 127 + 254 * 126], [127]]


def test_rewritten_graph_reads_external_weights(tmp_path):
    model = parse_graph("(uint8[N,200] x) => (int32[N,1] y) { y = MatMulInteger(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((200, 1), -128, np.int8), "w"))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    predictor = load_model(tmp_path / "net.onnx", input_scale=1, output_scale=1).predictor
    assert predictor.predict(np.full((1, 200), 255.0)).item() == 200 * 255 * -128


def test_operand_of_unknown_type_is_rejected(save_graph):
    path = save_graph("""(float[N,2] x) => (int32[N,2] y) <float s = {1}, uint8 u = {0}, int8 z = {0},
        float[2,2] w = {1, 2, 3, 4}> {
        a = QuantizeLinear(x, s, u) b = com.microsoft.QuantizeLinear(w, s, z) y = MatMulInteger(a, b) }""")
    with pytest.raises(SensorRobustError, match=r"type of 'b'.*constant zero point"):
        load_model(path, output_scale=1)


def test_consecutive_quantisations_are_not_merged(save_graph):
    path = save_graph("""(float[N,1] x) => (float[N,1] y) <float coarse = {4}, float fine = {0.5}, uint8 z = {0}> {
        a = QuantizeLinear(x, coarse, z) b = DequantizeLinear(a, coarse, z)
        c = QuantizeLinear(b, fine, z) d = DequantizeLinear(c, fine, z) y = Abs(d) }""")
    assert load_model(path).predictor.predict(np.array([[1.0], [7]])).tolist() == [[0], [8]]


@pytest.mark.parametrize(
    ("scale_attribute", "output_dtype", "expected_saturation"),
    [
        ("value_float=0.5", onnx.TensorProto.INT8, 2 / 4),
        ("value_floats=[0.5]", onnx.TensorProto.UINT8, 3 / 4),
        ("value=float {0.5}", onnx.TensorProto.INT16, 0),
    ],
)
def test_input_range_is_read_from_attributes(scale_attribute, output_dtype, expected_saturation, save_graph):
    path = save_graph(f"""(float[N,1] x) => (float[N,1] y) {{ s = Constant<{scale_attribute}>()
        q = QuantizeLinear<output_dtype={output_dtype}>(x, s) y = DequantizeLinear(q, s) }}""")
    assert load_model(path).predictor.compute_saturation(np.array([[-65.0], [-64], [-1], [64]])) == expected_saturation


@pytest.mark.parametrize("output_type", ["int32", "int64"])
def test_integer_output_needs_scale_in_regression(output_type, save_graph, make_recording_bench):
    element_type = onnx.TensorProto.DataType.Value(output_type.upper())
    path = save_graph(f"(float[N,1] x) => ({output_type}[N,1] y) {{ y = Cast<to={element_type}>(x) }}")
    with pytest.raises(SensorRobustError, match="Set `output_scale`"):
        make_recording_bench(path, [10, 20, 40], [1, 2, 4]).evaluate()
    assert make_recording_bench(path, [10, 20, 40], [1, 2, 4], output_scale=0.1).evaluate().mae == pytest.approx(0)
    bench = make_recording_bench(path, [0, 1, 1], [0, 1, 1], {"task": "classification"})
    assert bench.evaluate().predictions.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("doubled = Add(h, h) result = Sub(doubled, h)", 21),
        ("doubled = Add(h, h) result = Sub(doubled, h)", 9),
        ("g = com.microsoft.Gelu(h) doubled = Add(g, g) result = Sub(doubled, g)", 21),
        (
            """condition = Constant<value=bool {1}>() result = If(condition) <
                then_branch = a () => (float16[N,1] p) { doubled = Add(h, h) p = Sub(doubled, h) },
                else_branch = b () => (float16[N,1] q) { q = Neg(h) }>""",
            21,
        ),
    ],
)
def test_float16_intermediate_overflows(nodes, opset, save_graph):
    graph = f"(float[N,1] x) => (float[N,1] y) {{ h = Cast<to=10>(x) {nodes} y = Cast<to=1>(result) }}"
    predictor = load_model(save_graph(graph, opset)).predictor
    assert predictor.predict(np.array([[32_000.0], [33_024]])).tolist() == [[32_000], [np.inf]]


def test_float16_intermediate_loses_precision(save_graph):
    path = save_graph("""(float16[N,1] x) => (float16[N,1] y) {
        integer = Constant<value_int=2048>() offset = Cast<to=10>(integer)
        sum = Add(x, offset) y = Sub(sum, offset) }""")
    # float16 has steps of 2 above 2048.
    assert load_model(path).predictor.predict(np.array([[0.5], [3.5]])).tolist() == [[0], [4]]


@pytest.mark.parametrize("overflow_drift", [0.5, 2])
def test_float16_graph_passes_until_it_overflows(overflow_drift, save_graph, make_recording_bench):
    path = save_graph("(float16[N,1] x) => (float16[N,1] y) { doubled = Add(x, x) y = Sub(doubled, x) }")
    resistances = np.linspace(20_000, 30_000, 50)
    bench = make_recording_bench(path, resistances, resistances)
    bench.evaluate().require(max_mae=8)
    with pytest.raises(GateFailure, match="not finite"):
        bench.evaluate(multiplicative_drift(overflow_drift)).require(max_mae=1e6)


@pytest.mark.parametrize("network", NETWORKS)
def test_float16_network_matches_float32_network(network, tmp_path):
    graph, weight_shapes, sample_shape = NETWORKS[network]
    random = np.random.default_rng(0)
    float_model, half_model = parse_graph(graph), parse_graph(graph.replace("float[", "float16["))
    for name, shape in weight_shapes.items():
        weights = random.uniform(-1, 1, shape).astype(np.float16)
        half_model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
        float_model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), name))
    onnx.save(half_model, tmp_path / "half.onnx")
    samples = random.uniform(-1, 1, (20, *sample_shape)).astype(np.float32)
    expected = ReferenceEvaluator(float_model).run(None, {"x": samples})[0]
    np.testing.assert_allclose(load_model(tmp_path / "half.onnx").predictor.predict(samples), expected, atol=0.01)
