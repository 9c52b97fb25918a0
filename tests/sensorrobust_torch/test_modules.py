import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pytest_sensorrobust import Bench, SensorRobustError, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift

torch = pytest.importorskip("torch")
nn = torch.nn


class FunctionModule(nn.Module):
    def __init__(self, forward, **attributes):
        super().__init__()
        self.function = forward
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, inputs):
        return self.function(self, inputs)


def test_original_module_stays_in_training_mode(networks, load_and_predict, call_network, windows):
    network = networks.RecurrentNetwork().train()
    actual = load_and_predict(network, windows)
    assert network.training and network.dropout.training
    np.testing.assert_allclose(actual, call_network(network, windows), rtol=1e-6)


def test_attributes_are_not_shared_between_threads(windows):
    barrier = threading.Barrier(2, timeout=30)

    def forward(self, inputs):
        self.stored = inputs[:, -1, 0]
        barrier.wait()
        return self.stored

    predictor = load_model(FunctionModule(forward)).predictor.clone()
    with predictor.inference_context(), ThreadPoolExecutor(2) as pool:
        actual = list(pool.map(predictor.predict, [windows[:3], windows[3:]]))
    assert predictor.thread_safe
    np.testing.assert_array_equal(np.concatenate(actual), windows[:, -1, 0])


def test_state_does_not_persist_between_evaluations(windows):
    def forward(self, inputs):
        self.calls.append(1)
        self.head.bias.data += 1
        return self.head(inputs[:, -1]) + len(self.calls)

    network = FunctionModule(forward, calls=[], head=nn.Linear(9, 1))
    predictor = load_model(network).predictor
    np.testing.assert_array_equal(predictor.clone().predict(windows), predictor.clone().predict(windows))
    assert network.calls == []


@pytest.mark.parametrize("register_method", ["register_forward_hook", "register_forward_pre_hook"])
def test_hook_on_builtin_layer_counts_as_user_code(register_method):
    layer = nn.Linear(9, 1)
    assert not load_model(layer).predictor.runs_user_code
    getattr(layer, register_method)(lambda *_: None)
    assert load_model(layer).predictor.runs_user_code


def test_global_state_changed_by_drift_is_detected():
    maxima = [0.01]

    def forward(self, inputs):
        maxima.append(float(inputs[:, 0].max()))
        return inputs[:, 0] - max(maxima)

    bench = Bench(FunctionModule(forward), load_sensor(rows=200))
    assert bench.evaluate(additive_drift(-1)).rows == 200
    with pytest.raises(SensorRobustError, match="keeps state"):
        bench.evaluate(additive_drift(5))


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_uncopyable_module_runs_and_is_not_thread_safe(load_and_predict, call_network, windows):
    head = nn.utils.weight_norm(nn.Linear(9, 1))
    network = FunctionModule(
        lambda self, inputs: self.head(inputs[:, -1]), head=head, last=[head.bias * 2], lock=threading.Lock()
    )
    np.testing.assert_allclose(load_and_predict(network, windows), call_network(network, windows), atol=1e-6)
    assert not load_model(network).predictor.thread_safe


def test_parametrized_layer_matches_direct_call(load_and_predict, call_network, windows):
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(9, 1))
    np.testing.assert_allclose(load_and_predict(layer, windows[:, 0]), call_network(layer, windows[:, 0]), atol=1e-6)


@pytest.mark.parametrize("wrap", [nn.DataParallel, torch.compile])
def test_wrapped_module_matches_direct_call(wrap, networks, load_and_predict, call_network, windows):
    network = networks.RecurrentNetwork()
    np.testing.assert_allclose(load_and_predict(wrap(network), windows), call_network(network, windows), rtol=1e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_dtypes_predict_correctly(dtype, load_and_predict, windows):
    layer = nn.Linear(9, 1, bias=False).to(dtype)
    nn.init.ones_(layer.weight)
    np.testing.assert_allclose(load_and_predict(layer, windows[:, 0])[:, 0], windows[:, 0].sum(axis=1), atol=0.05)


def test_calls_use_one_thread_and_restore_thread_count(windows):
    predictor = load_model(
        FunctionModule(lambda self, inputs: torch.full((len(inputs),), torch.get_num_threads()))
    ).predictor
    thread_count_before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == 3
            with predictor.inference_context():
                with predictor.inference_context():
                    assert predictor.predict(windows)[0] == 1
                assert pool.submit(predictor.predict, windows).result()[0] == 1
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(thread_count_before)


@pytest.mark.parametrize(
    "wrap_output",
    [
        lambda output: (output, (output[None], output[None])),
        lambda output: (output[None, :, None], output),
        lambda output: {"ppb": output, "loss": None},
    ],
)
def test_prediction_is_selected_over_recurrent_state(wrap_output, load_and_predict, windows):
    np.testing.assert_array_equal(
        load_and_predict(FunctionModule(lambda self, inputs: wrap_output(inputs[:, -1, 0])), windows), windows[:, -1, 0]
    )


def test_ambiguous_prediction_is_rejected(load_and_predict, windows):
    with pytest.raises(SensorRobustError, match=r"returns \(7,\), \(7,\), so it is not clear"):
        load_and_predict(FunctionModule(lambda self, inputs: (inputs[:, -1, 0], inputs[:, -1, 1])), windows)


@pytest.mark.parametrize(
    ("build_layer", "shape", "message"),
    [
        (lambda: nn.Conv1d(9, 1, 2), (7, 5, 9), r'takes \(batch, features, window\): set layout = "features first"'),
        (lambda: nn.LSTM(4, 3, batch_first=True), (7, 5, 9), "takes 4 features, got 9 from the sensor"),
        (lambda: nn.Linear(4, 1), (7, 9), "takes 4 features, got 9 from the sensor"),
        (lambda: nn.Linear(45, 1), (7, 5, 9), "nn.Flatten"),
        (lambda: nn.Conv1d(9, 1, 2), (7, 9), "set `window`"),
    ],
)
def test_shape_error_includes_hint(build_layer, shape, message, load_and_predict):
    with pytest.raises(SensorRobustError, match=message):
        load_and_predict(build_layer(), np.zeros(shape))


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "meta"])
def test_unavailable_device_is_rejected(device):
    with pytest.raises(SensorRobustError, match=f"^Torch cannot use the device '{device}': .*'cpu'.$"):
        load_model(nn.Linear(9, 1), device=device)
