"""The interface for third-party sensors, metrics and operators."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_sensor
from pytest_sensorrobust._cli.main import main
from pytest_sensorrobust._loading import registry
from pytest_sensorrobust.operators import noise
from pytest_sensorrobust.plugin_api import Features, Metric, Operator, Sensor, SensorKind, Signals, Truth
from pytest_sensorrobust.testing import check_sensor


class Bead(Sensor):
    name, device_operators = "bead", frozenset({"poisoning"})
    truth = Truth(names=("CH4",), targets=np.arange(4.0), time=np.array([0.0, 1, 5, 6]))

    def read(self, device):
        values = np.arange(4.0)[:, None] * (1 - device.get("poisoning", 0))
        return Signals(channels=("mV",), values=values, span=np.ones(1), starts=np.array([0, 2]))


class BeadKind(SensorKind):
    name, summary, sensor = "bead", "", Bead

    def load(self, request):
        return self.sensor()

    def describe_file(self, path):
        return "a bead's file"


@pytest.fixture
def register_extension():
    registry.get_registry.cache_clear()
    yield lambda extension: registry.get_registry()._register_extension(extension, "acme")
    registry.get_registry.cache_clear()


def test_sensor_kind_subclass_receives_seed_and_accepts_1d_targets(register_extension):
    register_extension(BeadKind())
    first_bench, second_bench = (Bench(lambda x: x[:, 0], load_sensor("bead", seed=seed)) for seed in (1, 2))
    assert first_bench.evaluate().mae == 0
    assert first_bench.evaluate(noise(0.1)).mae != second_bench.evaluate(noise(0.1)).mae


def test_inspect_passes_only_matching_suffixes_to_sensor_kind(register_extension, tmp_path, capsys):
    register_extension(BeadKind(name="a_bead", suffixes=(".bead",)))
    for name in ("log.csv", "log.bead"):
        (tmp_path / name).write_text("a,b\n1,2\n3,4\n")
        assert main(["inspect", str(tmp_path / name)]) == 0
        assert ("a bead's file" in capsys.readouterr().out) is name.endswith(".bead")


def test_sensor_kind_without_load_raises_type_error():
    with pytest.raises(TypeError, match="requires `load`"):
        SensorKind(name="bead", summary="")


def test_operators_and_metrics_receive_timeline_and_metric_options(register_extension):
    @dataclass(frozen=True)
    class LateOptions:
        after: float

    def compute_late_error(series):
        is_late = (series.timeline.seconds > series.options.after) & (series.timeline.stretch == 1)
        return (series.predictions - series.reference)[is_late].mean()

    register_extension(Metric(name="late_error", summary="", measure=compute_late_error, options=("late", LateOptions)))
    creep = Operator(
        name="creep", summary="", apply=lambda channel, level, _: channel.values + level * channel.timeline.seconds
    )
    result = Bench(lambda x: x[:, 0], Bead()).evaluate(creep(1))
    result.require(late={"after": 0}, max_late_error=5.5)
    with pytest.raises(GateFailure, match="late_error is 6 "):
        result.require(late={"after": 5}, max_late_error=5.5)
    with pytest.raises(SensorRobustError, match="Did you mean 'after'"):
        result.require(late={"afer": 5}, max_late_error=5.5)


def override_signals(**changes):
    return {"read": lambda self, device: replace(Bead.read(self, device), **changes)}


def read_with_leaked_state(self, device):
    vars(self).update(device)
    return Bead.read(self, vars(self))


@pytest.mark.parametrize(
    ("members", "clause"),
    [
        ({"name": None}, "set `name`"),
        (override_signals(values=np.arange(4.0)), "`values` must be"),
        (override_signals(span=np.ones(2)), "`span`"),
        (override_signals(starts=np.array([1])), "`starts`"),
        (override_signals(covariates={"T": np.ones(3)}), "one value per row"),
        ({"truth": Truth(names=("a", "b"), targets=np.ones(4))}, "name each target"),
        ({"read": lambda self, device: replace(Bead.read(self, device), values=np.random.rand(4, 1))}, "same seed"),
        (
            {"features": lambda self, signals: Features(names=("x",), values=signals.values[1:])},
            "`features` must return one row per raw row",
        ),
        ({"features": lambda self, signals: signals.values.fill(0) or signals.stack_inputs()}, "untouched"),
        ({"read": lambda self, device: Bead.read(self, {"poisoning": len(device)})}, "at 0 must change nothing"),
        ({"device_operators": {"heater_offset"}}, "must change something"),
        ({"read": read_with_leaked_state}, "must not affect the next read"),
        ({"unit": lambda self, number: self}, "units must have different signals"),
        (
            {"unit": lambda self, number: type("Other", (Bead,), override_signals(values=np.ones((4, 1))))()},
            "unit 0 must equal this sensor",
        ),
    ],
)
def test_check_sensor_detects_contract_violation(members, clause):
    check_sensor(BeadKind())
    broken_kind = type("Broken", (BeadKind,), {"sensor": type("Broken", (Bead,), members)})
    with pytest.raises(AssertionError, match=clause):
        check_sensor(broken_kind())


@pytest.mark.parametrize(("name", "options"), [("graphene", {"rows": 200}), ("mox", {"scenario": "ethanol"})])
def test_bundled_simulators_pass_check_sensor(name, options):
    assert check_sensor(registry.get_registry().get_extensions(SensorKind)[name], **options) is None
