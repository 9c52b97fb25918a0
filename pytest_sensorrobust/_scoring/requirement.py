"""A requirement: limits, and how the rows are corrected, grouped and averaged before they are checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._types.errors import SensorRobustError
from .._types.formatting import format_limit_key
from .limits import Limit, list_named_targets
from .options import Correction, ScoringOptions

# They are named, because a plugin's unsigned metric that declares no `value_range` has the same attributes.
_SIGNED_METRIC_NAMES = ("bias", "intercept", "bias_drop", "intercept_drop")


@dataclass(frozen=True, kw_only=True)
class Requirement:
    """The keys of a check, or the keywords of `require`, as parsed. Each limit applies to each gas, unit and group."""

    limits: tuple[Limit, ...] = ()
    scoring: ScoringOptions = field(default_factory=ScoringOptions)
    preset: str | None = None
    analysis_options: Mapping[str, Any] = field(default_factory=dict)
    units: int | None = None
    """The number of simulated or virtual units to check instead of the real ones."""
    min_yield: float | None = None
    fallback_schedules: tuple[Correction, ...] = ()
    """Corrections to try in order if the limits fail under `scoring.correction`."""
    is_lifetime_unitless: bool = False

    @property
    def has_regression_limit(self) -> bool:
        return any(limit.is_regression for limit in self.limits)

    def excludes_target(self, target: str | None) -> bool:
        """Tell whether every limit is a table without the gas `target`, which then cannot affect the verdict."""
        if target is None or self.preset or not self.limits:
            return False
        return not any(limit.applies_to(target) for limit in self.limits)


def validate_unperturbed_requirement(requirement: Requirement) -> None:
    """Raise if every model meets `requirement` at the unperturbed point."""
    if requirement.preset is not None:
        return
    targets: Sequence[str | None] = list_named_targets(requirement.limits) or [None]
    for target in targets:
        limits = [limit for limit in requirement.limits if limit.applies_to(target)]
        relative_keys = [limit.qualified_key for limit in limits if limit.quantity.needs_perturbation]
        if relative_keys and all(limit.quantity.needs_perturbation for limit in limits if limit.is_informative):
            raise SensorRobustError(
                f"{relative_keys[0]} compares with the unperturbed output, but nothing is perturbed, so any model "
                "would pass. Add a perturbation, or an absolute limit such as max_mae."
            )


def validate_limit_combinations(requirement: Requirement, target_names: Sequence[str] | None = None) -> None:
    """Raise if the limits on one gas admit an arbitrarily poor model.

    `target_names` is None until the sensor is loaded. Then only the gases that a table names are known.
    """
    targets: Sequence[str | None] = target_names or list_named_targets(requirement.limits) or [None]
    for target in targets:
        limits = [limit for limit in requirement.limits if limit.applies_to(target)]
        _validate_limit_directions(limits, has_preset=requirement.preset is not None)
        _validate_signed_limits(limits, target, has_preset=requirement.preset is not None)


def _validate_limit_directions(limits: Sequence[Limit], *, has_preset: bool) -> None:
    """Raise for a limit that a worse model meets more easily, unless another limit rejects such a model."""
    has_informative_limit = has_preset or any(limit.is_informative for limit in limits)
    for limit in limits:
        if limit.key == "min_availability" and not has_informative_limit:
            raise SensorRobustError(
                f"{limit.qualified_key} = 0 is met by every model. Add a limit on the error, such as max_mae."
            )
        if limit.is_inverted and (not has_informative_limit or limit.quantity.mode == "drop"):
            raise SensorRobustError(
                f"{limit.qualified_key} is met by an arbitrarily worse model. Did you mean {limit.suggested_key}?"
            )


def _validate_signed_limits(limits: Sequence[Limit], target: str | None, *, has_preset: bool) -> None:
    """Raise for a limit on only one side of a signed error, which would pass any error of the other sign."""
    keys = {limit.key for limit in limits}
    if has_preset:
        keys |= {"min_intercept", "max_intercept"}
    for limit in limits:
        name = limit.quantity.name
        missing_key = f"min_{name}" if limit.is_upper_bound else f"max_{name}"
        if name not in _SIGNED_METRIC_NAMES or missing_key in keys:
            continue
        missing_key = format_limit_key(missing_key, target)
        example = ""
        if limit.compute_margin(0) > 0:
            example = f", such as {missing_key} = {-limit.bound:g}"
        sign = "negative" if limit.is_upper_bound else "positive"
        raise SensorRobustError(
            f"{limit.qualified_key} = {limit.bound:g} alone is met by an arbitrarily large {sign} {name}. "
            f"Add {missing_key}{example}."
        )
