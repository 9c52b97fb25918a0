"""Simulated fleets from a known population."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytest_sensorrobust import load_sensor

TRAINING_ROW_COUNT = 150
SCORED_ROW_COUNT = 60
_ROW_COUNT = TRAINING_ROW_COUNT + SCORED_ROW_COUNT
_TIMES = pd.date_range("2024-01-01", periods=_ROW_COUNT, freq="h")
_NOISE_STD = 0.1
OFFSET, LOG_GAIN, SLOPE = range(3)


@dataclass(frozen=True)
class ProductionLine:
    """Collocated units whose channels respond to a target gas, an unmeasured gas and the temperature."""

    gas: np.ndarray
    temperature: np.ndarray
    responses: np.ndarray
    """(rows, channels)"""
    stds: np.ndarray
    """(3, channels): the standard deviations of offset, log gain and temperature slope between units."""
    correlation: float
    """Between the same coefficient of any two channels."""

    def sample_scores(self, unit_count: int, random: np.random.Generator) -> np.ndarray:
        """Return standard normal scores of the coefficients, with shape (units, 3, channels)."""
        shared_scores = random.standard_normal((unit_count, 3, 1))
        channel_scores = random.standard_normal((unit_count, *self.stds.shape))
        return np.sqrt(self.correlation) * shared_scores + np.sqrt(1 - self.correlation) * channel_scores

    def simulate_inputs(self, scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return (units, rows, channels + 1). The last column is each unit's reading of the temperature."""
        offsets, log_gains, slopes = (scores * self.stds).transpose(1, 0, 2)[:, :, None]
        readings = offsets + np.exp(log_gains) * (self.responses + slopes * self.temperature[:, None])
        readings += _NOISE_STD * random.standard_normal(readings.shape)
        temperatures = self.temperature + 0.1 * random.standard_normal((len(scores), 1))
        return np.dstack([readings, temperatures])

    def load_fleet(self, inputs: np.ndarray, **options: Any) -> Any:
        """Return a recording of `inputs`, with units named u0, u1 and so on."""
        unit_count, channels = len(inputs), [f"c{index}" for index in range(inputs.shape[2] - 1)]
        frame = pd.DataFrame(np.vstack(inputs), columns=[*channels, "T"])
        frame["unit"] = np.repeat([f"u{index}" for index in range(unit_count)], _ROW_COUNT)
        frame["time"], frame["gas"] = np.tile(_TIMES, unit_count), np.tile(self.gas, unit_count)
        options |= {"channels": channels, "covariates": ["T"], "target": "gas", "time": "time", "unit_id": "unit"}
        return load_sensor("recording", data=frame, trained_until=_TIMES[TRAINING_ROW_COUNT].isoformat(), **options)


def sample_production_line(channel_count: int, random: np.random.Generator) -> ProductionLine:
    """Return a random design. The `stds` of two channels differ by up to a factor of 4."""
    gas, interferent = random.gamma(4, 0.5, (2, _ROW_COUNT))
    temperature = random.standard_normal(_ROW_COUNT)
    sensitivities = random.uniform([[0.3], [-0.7], [-0.5]], [[1], [0.7], [0.5]], (3, channel_count))
    return ProductionLine(
        gas=gas,
        temperature=temperature,
        responses=np.column_stack([gas, interferent, temperature]) @ sensitivities,
        stds=np.array([[0.3], [0.08], [0.08]]) * 2 ** random.uniform(-1, 1, (3, channel_count)),
        correlation=random.choice([0, 0.3, 0.6]),
    )
