"""Affine quantisation of a model's inputs and outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class Quantisation:
    """value = `scale` × (integer − `zero_point`). Each is a scalar, or a vector along the last axis."""

    scale: Any
    zero_point: Any
    dtype: type[np.integer[Any]]
    rounds_ties_away: bool = False
    """Whether ties are rounded away from zero, as in TFLite, or to the even integer, as in ONNX."""

    def _compute_unclipped_steps(self, values: NDArray[Any]) -> NDArray[Any]:
        # Divide in float32, as devices do.
        steps = values.astype(np.float32, copy=False) / np.asarray(self.scale, np.float32)
        if self.rounds_ties_away:
            # Adding 0.5 before truncating would also round up the largest float below 0.5.
            fractions, integers = np.modf(steps)
            steps = integers + np.trunc(2 * fractions)
        else:
            steps = np.rint(steps, out=steps)
        steps = steps.astype(np.promote_types(self.dtype, np.float32), copy=False)
        return np.add(steps, np.asarray(self.zero_point, steps.dtype), out=steps)

    def quantise(self, values: NDArray[Any]) -> NDArray[Any]:
        """Round to the nearest integer, and clip to the range of `dtype`."""
        steps, limits = self._compute_unclipped_steps(values), np.iinfo(self.dtype)
        return steps.clip(limits.min, limits.max, out=steps).astype(self.dtype)

    def dequantise(self, integers: NDArray[Any]) -> NDArray[Any]:
        """Dequantise `integers`."""
        return (integers.astype(np.float64) - self.zero_point) * self.scale

    def compute_saturation(self, values: NDArray[Any]) -> float:
        """Return the fraction of `values` outside the representable range."""
        steps, limits = self._compute_unclipped_steps(values), np.iinfo(self.dtype)
        return float(np.mean((steps < limits.min) | (steps > limits.max)))

    def __str__(self) -> str:
        limits = np.iinfo(self.dtype)
        scale = _format_numbers(self.scale)
        zero_point = _format_numbers(self.zero_point)
        low = _format_numbers(self.dequantise(np.array(limits.min)))
        high = _format_numbers(self.dequantise(np.array(limits.max)))
        return f"{limits.dtype} with scale {scale} and zero point {zero_point}, from {low} to {high}"


def _format_numbers(numbers: Any) -> str:
    return " ".join(f"{number:g}" for number in np.ravel(numbers))
