"""Limits: `max_` or `min_`, a quantity, and an inclusive bound."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from .._types.durations import duration_seconds
from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.formatting import format_limit_key
from .._types.options import parse_finite_number
from .quantities import Quantity


@dataclass(frozen=True)
class Limit:
    """One bound on one quantity."""

    key: str
    quantity: Quantity = field(compare=False)
    bound: float
    alternative: Limit | None = None
    """Another limit that may be met instead."""
    target: str | None = None
    """The gas, for one entry of a table by gas. None applies the limit to every gas."""

    @property
    def qualified_key(self) -> str:
        return format_limit_key(self.key, self.target)

    def applies_to(self, target: str | None) -> bool:
        """`target` is None for the only gas of a sensor, which is the one that a table must name."""
        return self.target is None or target is None or target == self.target

    @property
    def is_regression(self) -> bool:
        """Whether it bounds the change from the reference report."""
        return self.quantity.mode == "regression"

    @property
    def is_upper_bound(self) -> bool:
        return self.key.startswith("max_")

    @property
    def is_inverted(self) -> bool:
        """Whether a worse model meets it more easily."""
        return self.quantity.worse == ("lower" if self.is_upper_bound else "higher")

    @property
    def is_informative(self) -> bool:
        """Whether it can reject a poor model."""
        return not (self.quantity.is_data_size or self.is_inverted or self.is_disabled)

    @property
    def is_disabled(self) -> bool:
        """Whether it only switches a default limit off."""
        return self.key in ("min_coverage", "min_rows", "min_availability") and self.bound == 0

    @property
    def suggested_key(self) -> str:
        """The key to use instead of an inverted limit."""
        quantity = self.quantity
        if quantity.metric and quantity.mode == "drop" and quantity.metric.worse == "higher":
            return f"max_{quantity.metric.name}_ratio or max_{quantity.metric.name}"
        if self.is_upper_bound:
            return f"min_{quantity.name}"
        return f"max_{quantity.name}"

    def compute_margin(self, value: float) -> float:
        """Return how far `value` is inside the limit. Negative is outside."""
        if self.is_upper_bound:
            return self.bound - value
        return value - self.bound


def parse_limits(bounds: Mapping[str, object], quantities: Mapping[str, Quantity]) -> tuple[Limit, ...]:
    """Parse the `require` table `bounds`. `quantities` are those that can be limited, by name."""
    limits = []
    for key, bound in bounds.items():
        prefix, quantity_name = key[:4], key[4:]
        if prefix not in ("max_", "min_") or quantity_name not in quantities:
            raise _build_unknown_limit_error(key, quantities)
        quantity = quantities[quantity_name]
        metric = quantity.metric
        if metric and metric.for_min_limit and key == f"min_{metric.name}":
            quantity = quantities[metric.for_min_limit]
        for target, target_bound in _split_bound_by_target(key, bound).items():
            number = _parse_bound(target_bound, quantity, format_limit_key(key, target))
            limits.append(Limit(key, quantity, number, target=target))
    return tuple(limits)


def list_named_targets(limits: Iterable[Limit]) -> list[str]:
    """Return the gases that the tables among `limits` name."""
    return list(dict.fromkeys(limit.target for limit in limits if limit.target is not None))


def validate_limit_targets(limits: Iterable[Limit], target_names: Sequence[str]) -> None:
    """Raise if a table names a gas that is not in `target_names`."""
    for limit in limits:
        if limit.target is not None and limit.target not in target_names:
            raise build_unknown_name_error("gas", limit.target, target_names, where=f"the limit {limit.key}")


def _split_bound_by_target(key: str, bound: object) -> Mapping[str | None, object]:
    if not isinstance(bound, Mapping):
        return {None: bound}
    if not bound or not all(isinstance(target, str) for target in bound):
        raise SensorRobustError(
            f"The limit {key} must be a number, or a table with the name of at least one gas, such as "
            f"{{ NO2 = 5 }}, got {bound!r}."
        )
    return bound


def _parse_bound(bound: object, quantity: Quantity, key: str) -> float:
    metric = quantity.metric
    if metric and metric.is_duration and quantity.mode != "ratio" and isinstance(bound, str | timedelta):
        bound = duration_seconds(bound, key, allow_zero=True)
    return parse_finite_number(bound, f"The limit {key}")


def _build_unknown_limit_error(key: str, quantities: Mapping[str, Quantity]) -> SensorRobustError:
    if key in quantities:
        return SensorRobustError(f"Unknown limit {key!r}. Did you mean 'max_{key}' or 'min_{key}'?")
    valid_keys = [f"{prefix}_{name}" for name in quantities for prefix in ("max", "min")]
    return build_unknown_name_error("limit", key, ["min_yield", *valid_keys])
