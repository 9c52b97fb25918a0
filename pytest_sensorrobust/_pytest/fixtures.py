"""The fixtures. Each imports its dependencies on first use."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .._bench.bench import Bench
    from .._types.model import Model
    from .._types.perturbation import Operator
    from .._types.sensor import Sensor
    from .resources.run import RunContext


def _get_run_context(request: pytest.FixtureRequest) -> RunContext:
    from .resources.run import get_run_context

    return get_run_context(request.config)


@pytest.fixture
def _sensor_model_name(request: pytest.FixtureRequest) -> str | None:
    """The model's name if --sensor-model is repeated, and None otherwise."""
    return getattr(request, "param", None)


@pytest.fixture
def sensor_model(request: pytest.FixtureRequest, _sensor_model_name: str | None) -> Model:
    """The model named by --sensor-model or by the bound spec."""
    run = _get_run_context(request)
    return run.models.get_model(run.specs.get_bound_spec(request.node), _sensor_model_name)


@pytest.fixture
def sensor_source(request: pytest.FixtureRequest) -> Sensor:
    """The bound spec's sensor, or else the simulated graphene sensor."""
    run = _get_run_context(request)
    return run.get_spec_sensor(run.specs.get_bound_spec(request.node))


@pytest.fixture
def sensor_bench(request: pytest.FixtureRequest, sensor_model: object, sensor_source: Sensor) -> Bench:
    """The bench of sensor_model and sensor_source."""
    from .bench_results import build_run_bench

    return build_run_bench(request.node, sensor_model, sensor_source)


@pytest.fixture(scope="session")
def simulated_sensor(request: pytest.FixtureRequest) -> Callable[..., Sensor]:
    """A factory for sensors: simulated_sensor("mox", seed=1)."""
    run = _get_run_context(request)

    def build_sensor(kind: str = "graphene", **options: Any) -> Sensor:
        return run.get_sensor({"kind": kind, **options}, request.config.invocation_params.dir)

    return build_sensor


def _build_operator_fixture(name: str) -> object:
    def get_operator() -> Operator:
        from .. import operators

        operator: Operator = getattr(operators, name)
        return operator

    get_operator.__doc__ = f"The operator {name}. Call it with a level."
    return pytest.fixture(get_operator, scope="session", name=name)


# Listed explicitly, because importing the operators imports numpy. A test checks that the list is complete.
OPERATOR_NAMES = (
    "additive_drift",
    "clipping",
    "cross_sensitivity",
    "early_life_drift",
    "heater_offset",
    "lost_samples",
    "multiplicative_drift",
    "noise",
    "poisoning",
    "power_cycle",
    "quantisation",
    "random_walk_drift",
    "site_blocking",
    "slow_response",
    "spikes",
    "splitting_factor_shift",
    "stuck_channel",
    "time_stretch",
)
globals().update({name: _build_operator_fixture(name) for name in OPERATOR_NAMES})
