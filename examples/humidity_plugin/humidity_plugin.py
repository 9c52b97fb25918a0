"""An operator and a metric for pytest-sensorrobust."""

from dataclasses import dataclass

import numpy as np

from pytest_sensorrobust.plugin_api import Channel, Extension, Floats, Metric, Operator, SensorRobustError, hookimpl


@dataclass(frozen=True)
class Options:
    above_percent: float = 55.0


def apply_condensation(channel: Channel, level: float, options: Options) -> Floats:
    if "RH" not in channel.covariates:
        raise SensorRobustError(
            f'condensation needs the humidity covariate "RH", got {list(channel.covariates)}. '
            'Add covariates = ["RH"] to [sensor].'
        )
    is_humid = channel.covariates["RH"] > options.above_percent
    return channel.values - np.where(is_humid, level * channel.span, 0)


condensation = Operator(
    name="condensation",
    summary="The reading falls by level·span while the air is humid",
    apply=apply_condensation,
    options=Options,
    bounds=(0, 1),
)
p99_error = Metric(
    name="p99_error",
    summary="99th percentile of the absolute error",
    compute=lambda predictions, targets: float(np.percentile(np.abs(predictions - targets), 99)),
)


@hookimpl
def sensorrobust_extensions() -> list[Extension]:
    return [condensation, p99_error]
