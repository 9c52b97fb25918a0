"""Networks with several outputs. The prediction is 10 × feature 0, and feature 1 is the fault flag."""

from collections import namedtuple

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import log_loss, mean_absolute_error
from torch import nn

from pytest_sensorrobust import SensorRobustError
from pytest_sensorrobust._cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore")  # For exporting.

ROLES = ["prediction", "lower", "upper", "fault"]
ROWS = np.column_stack([np.arange(40) / 2, np.tile([0, 0, 0, 0, 1], 8)])
TARGETS = 10 * ROWS[:, 0] + np.random.default_rng(0).normal(0, 2, 40).round(3)
Outputs = namedtuple("Outputs", ROLES[::-1])


class Network(nn.Module):
    """Returns `pack(outputs, state)`, where `outputs` has the order of ROLES and `state` is a GRU's."""

    def __init__(self, pack, *, is_streaming=False):
        super().__init__()
        self.pack, self.is_streaming = pack, is_streaming
        self.gain = nn.Parameter(torch.tensor(10.0))

    def forward(self, inputs):
        last_rows = inputs if inputs.ndim == 2 else inputs[:, -1]
        rows = inputs if self.is_streaming else last_rows
        prediction = self.gain * rows[..., :1]
        return self.pack((prediction, prediction - 1, prediction + 2, rows[..., 1] > 0.5), last_rows[None])


def name_outputs(outputs):
    return dict(zip(ROLES, outputs, strict=True))


def assert_metrics_match(result, first_row=0):
    is_available = ROWS[first_row:, 1] == 0
    prediction, targets = 10 * ROWS[first_row:, 0][is_available], TARGETS[first_row:][is_available]
    assert result.availability == pytest.approx(is_available.mean())
    assert result.mae == pytest.approx(mean_absolute_error(targets, prediction), rel=1e-5)
    assert result.interval_width == pytest.approx(3)
    assert result.interval_coverage == pytest.approx(np.mean((prediction - 1 <= targets) & (targets <= prediction + 2)))


PACKERS = {
    "tuple": (lambda outputs, state: outputs, ROLES),
    "reversed list": (lambda outputs, state: list(outputs[::-1]), ROLES[::-1]),
    "state first": (lambda outputs, state: (state, *outputs), ROLES),
    "LSTM state": (lambda outputs, state: (*outputs, (state, state)), ROLES),
    "nested tuple": (lambda outputs, state: (outputs, state), ROLES),
    "nested bounds": (lambda outputs, state: (outputs[0], outputs[1:3], (outputs[3], state)), ROLES),
    "unused": (lambda outputs, state: (outputs[0], *outputs, state), ["unused", *ROLES]),
    "one other key": (lambda outputs, state: dict(zip(["ppb", *ROLES[1:]], outputs, strict=True)), None),
    "other keys": (lambda outputs, state: dict(zip("dcbah", (*outputs, state), strict=True)), ROLES),
    "columns": (lambda outputs, state: (torch.cat([*outputs[:3], outputs[3][..., None]], -1), state), ROLES),
    "dict": (lambda outputs, state: {"state": state, "loss": None} | name_outputs(outputs), None),
    "nested dict": (lambda outputs, state: (name_outputs(outputs), state), None),
    "namedtuple": (lambda outputs, state: Outputs(*outputs[::-1]), None),
}


@pytest.mark.parametrize("window", [None, 3, "full"])
@pytest.mark.parametrize("form", PACKERS)
def test_module_outputs_get_their_roles(form, window, make_recording_bench):
    pack, output_roles = PACKERS[form]
    network = Network(pack, is_streaming=window == "full")
    bench = make_recording_bench(network, ROWS, TARGETS, window=window, output_roles=output_roles)
    assert_metrics_match(bench.evaluate(), 2 if window == 3 else 0)


@pytest.mark.parametrize("batch_size", [1, 7, None])
@pytest.mark.parametrize("form", ["state first", "dict"])
def test_exported_outputs_get_their_roles(form, batch_size, make_recording_bench, tmp_path, capsys):
    pack, output_roles = PACKERS[form]
    dynamic_shapes = None if batch_size else [{0: torch.export.Dim("batch")}]
    program = torch.export.export(Network(pack), (torch.zeros(batch_size or 4, 3, 2),), dynamic_shapes=dynamic_shapes)
    torch.export.save(program, tmp_path / "net.pt2")
    bench = make_recording_bench(tmp_path / "net.pt2", ROWS, TARGETS, trust=True, output_roles=output_roles)
    assert_metrics_match(bench.evaluate(), 2)
    role_line = f"output_roles = {output_roles}" if output_roles else ""
    (tmp_path / "net.toml").write_text(f'[model]\npath = "net.pt2"\n{role_line}')
    assert not main(["inspect", str(tmp_path / "net.toml"), "--trust"])
    output = capsys.readouterr().out
    assert f"gives     fault: bool [{batch_size or 'any'}]" in output
    assert "gives     unused: float32 [1, " in output


def test_exported_namedtuple_keeps_its_field_names(make_recording_bench):
    program = torch.export.export(Network(PACKERS["namedtuple"][0]), (torch.zeros(4, 2),))
    assert_metrics_match(make_recording_bench(program, ROWS, TARGETS).evaluate())


def test_bfloat16_weights_with_factory_return_every_role(make_recording_bench, tmp_path):
    def build_network():
        return Network(PACKERS["tuple"][0]).bfloat16()

    torch.save(build_network().state_dict(), tmp_path / "net.pt")
    bench = make_recording_bench(tmp_path / "net.pt", ROWS, TARGETS, factory=build_network, output_roles=ROLES)
    assert_metrics_match(bench.evaluate())


def test_heads_on_final_state_are_not_skipped(make_recording_bench):
    network = Network(lambda outputs, state: (*(output[None] for output in outputs[:3]), outputs[3], state))
    assert_metrics_match(make_recording_bench(network, ROWS, TARGETS, window=3, output_roles=ROLES).evaluate(), 2)


@pytest.mark.parametrize(
    ("pack", "options"),
    [
        (lambda outputs, state: outputs, {}),
        (lambda outputs, state: outputs, {"output_roles": ROLES[:3]}),
        (lambda outputs, state: {"prediction": outputs[0], "sensorFault": outputs[3]}, {}),
        (lambda outputs, state: {"prediction": outputs[0], "flag": outputs[3].tolist()}, {}),
        (lambda outputs, state: (outputs[0], outputs[3][:, None, None]), {}),
        (lambda outputs, state: (outputs[0], outputs[3][:, None, None].float()), {}),
        (lambda outputs, state: (outputs[0], (outputs[3], state)), {}),
        (lambda outputs, state: (outputs[0], outputs[1:3]), {}),
        (lambda outputs, state: (outputs[0], outputs[1:3]), {"window": "full"}),
        (lambda outputs, state: (state, outputs[3]), {}),
        (lambda outputs, state: (outputs[0], outputs[0][None].long()), {}),
        (lambda outputs, state: (outputs[0], {"upper": state, "h": state}), {}),
        (lambda outputs, state: (outputs[0][None], outputs[3]), {}),
        (lambda outputs, state: (outputs[0], outputs[3].float()), {"window": "full"}),
        (lambda outputs, state: (outputs[0], state), {"output_roles": ["prediction", "fault"]}),
    ],
)
def test_ambiguous_outputs_error_names_output_roles(pack, options, make_recording_bench):
    network = Network(pack, is_streaming="window" in options)
    with pytest.raises(SensorRobustError, match="`output_roles`"):
        make_recording_bench(network, ROWS, TARGETS, **options).evaluate()


def test_fault_that_is_no_tensor_is_rejected(make_recording_bench):
    network = Network(lambda outputs, state: {"prediction": outputs[0], "fault": True})
    with pytest.raises(SensorRobustError, match=r"`fault` must be a tensor.*got a bool"):
        make_recording_bench(network, ROWS, TARGETS).evaluate()


@pytest.mark.parametrize(
    ("pack", "output_roles"),
    [(lambda outputs, state: {"logits": state[0] + 1}, None), (lambda outputs, state: state[0] + 1, ["logits"])],
)
def test_positive_logits_give_probabilities(pack, output_roles, make_recording_bench):
    rows, labels = ROWS / [10, 1], np.arange(40) % 2
    bench = make_recording_bench(Network(pack), rows, labels, {"task": "classification"}, output_roles=output_roles)
    assert bench.evaluate().log_loss == pytest.approx(log_loss(labels, softmax(rows, axis=1)), rel=1e-5)


@pytest.mark.parametrize(
    ("pack", "output_roles"),
    [
        (lambda outputs, state: {"logits": outputs[0]}, None),
        (lambda outputs, state: {"probabilities": outputs[0]}, None),
        (lambda outputs, state: {"prediction": outputs[0], "h": outputs[1][None]}, None),
        (lambda outputs, state: (outputs[0], (state[0], state[0], torch.tensor(1))), None),
        (lambda outputs, state: (outputs[0][None], (state, state)), None),
        (lambda outputs, state: (outputs[0][:, None], (state, state)), None),
        (lambda outputs, state: {"prediction": outputs[0], "flag": outputs[3]}, ["prediction"]),
        (lambda outputs, state: (outputs[0], outputs[0][None].long()), ["prediction", "unused"]),
        (lambda outputs, state: (outputs[0], {"upper": state, "h": state}), ["prediction", "unused"]),
    ],
)
def test_prediction_is_found_beside_state_and_ignored_outputs(pack, output_roles, make_recording_bench):
    bench = make_recording_bench(Network(pack), ROWS, TARGETS, output_roles=output_roles)
    np.testing.assert_array_equal(bench.evaluate().predictions, 10 * ROWS[:, 0])


def test_single_probability_is_that_of_the_second_class(make_recording_bench):
    network = Network(lambda outputs, state: {"probabilities": state[0, :, 0]})
    bench = make_recording_bench(network, [[0.25, 0], [0.75, 0]], [0, 1], {"task": "classification"})
    assert bench.evaluate().log_loss == pytest.approx(-np.log(0.75))


def test_unused_output_does_not_take_a_column_of_the_scores(make_recording_bench):
    network, rows = Network(lambda outputs, state: (state[0], outputs[0])), np.tile(np.eye(2), (2, 1))
    options = {"output_roles": ["prediction", "unused"]}
    bench = make_recording_bench(network, rows, [0, 1, 0, 1], {"task": "classification"}, **options)
    assert bench.evaluate().accuracy == 1
