"""The report of the released model, which `<metric>_regression` limits compare with."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from .._loading.registry import get_registry
from .._pipeline.evaluator import Evaluator, Perturbations
from .._pipeline.row_selection import ExclusionReason
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.perturbation import Operator
from .._types.profile import Profile
from .._types.verdict import REPORT_FORMAT, Example, Levels, Point, Report, Verdict
from ..operators._drift import DriftShape, is_shapeless_drift, set_drift_shape
from .provenance import compute_data_hashes

REGENERATE_HINT = "To regenerate it, delete it and run the released model with --sensor-first-release."
_STORED_RAMP_SHAPES: tuple[DriftShape, ...] = ("stretch_ramp", "age_ramp")  # The automatic ramps of version 0.2.0.
_OPTIONS_CLASS_NAME = re.compile(r"(?<=', )[\w.<>]+(?=\()")
_NO_REFERENCE_PREFIX = "there is no released model"  # Of `reason`, in the reports of every version.
_BENCH_SUFFIX = re.compile(r" \(bench \d+\)$")


class _FormatHeader(msgspec.Struct):
    format: int


def read_report(path: Path) -> Report:
    """Read a JSON report."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        report_format = msgspec.json.decode(text, type=_FormatHeader).format
        if report_format != REPORT_FORMAT:
            raise SensorRobustError(
                f"{path.name} has report format {report_format}. Upgrade pytest-sensorrobust to read it."
            )
        return msgspec.json.decode(text, type=Report)
    except OSError as error:
        raise SensorRobustError(
            f"Cannot read the report {path}: {error.strerror}. "
            "Restore it or, if no model has been released yet, make it with --sensor-first-release."
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SensorRobustError(f"{path.name} is not a report written by --sensor-json: {error}.") from None


def _lacks_only_reference(report: Report) -> bool:
    """Return whether the run failed only because its regression limits had no report to compare with."""
    failed_limits = [(check.id, limit) for check in report.checks for limit in check.limits if not limit.passed]
    if report.problems or not failed_limits:
        return False
    if not all((limit.reason or "").startswith(_NO_REFERENCE_PREFIX) for _, limit in failed_limits):
        return False
    failed_ids = {check_id for check_id, _ in failed_limits}  # The benches of a Python test share its id and status.
    return all(
        check.status in ("passed", "skipped") or (check.status == "failed" and check.id in failed_ids)
        for check in report.checks
    )


@dataclass(frozen=True, eq=False)
class ReferenceReport:
    """The `--sensor-compare` file of a run with this `seed`. It is read on first use."""

    path: Path
    seed: int

    @cached_property
    def report(self) -> Report:
        report = read_report(self.path)
        if not (report.passed or _lacks_only_reference(report)):
            raise SensorRobustError(
                f"The --sensor-compare report {self.path.name} is from a run that failed, so it cannot represent a "
                f"released model. Restore the report of a run that passed. {REGENERATE_HINT}"
            )
        if report.seed != self.seed:
            raise SensorRobustError(
                f"The --sensor-compare report was made with another seed: {report.seed}, and this run has {self.seed}. "
                f"Pass --sensor-seed={report.seed}."
            )
        return report


def describe_perturbations(perturbations: Perturbations) -> tuple[Levels, dict[str, dict[str, Any]]]:
    """Return `Point.levels` and `Point.options`. An operator that occurs again is numbered."""
    levels: Levels = {}
    options = {}
    for position, perturbation in enumerate(perturbations, 1):
        name = perturbation.operator.name
        if name in levels:
            name = f"{name} #{position}"
        levels[name] = perturbation.level
        if arguments := perturbation.arguments:
            options[name] = arguments
    return levels, options


def restore_perturbations(example: Example, operators: Mapping[str, Operator] | None = None) -> Perturbations:
    """`operators` are those that a test has used, which need not be registered."""
    perturbations = []
    for name, level in example.levels.items():
        operator_name = name.partition(" #")[0]
        operator = (operators or {}).get(operator_name) or get_registry().get_extension(
            Operator, operator_name, "operator"
        )
        perturbations.append(operator(level, **example.options.get(name, {})))
    return tuple(perturbations)


def build_point_key(point: Point) -> Hashable:
    """Identify a point within its check."""
    # The order of operators matters; that of channels and options does not.
    perturbations = msgspec.json.encode([list(point.levels), point.levels, point.options], order="sorted")
    settings = point.settings
    if settings and "(" in settings:  # A stored report has the class name of a metric's options, which may change.
        settings = _OPTIONS_CLASS_NAME.sub("", settings)
    return perturbations, point.group, point.target, point.unit, point.average, settings, point.profile


def format_bench_name(test_name: str, bench_index: int) -> str:
    """Name the check of one of a test's benches. The first has the test's own name."""
    return f"{test_name} (bench {bench_index + 1})" if bench_index else test_name


class ReferenceCheck:
    """One check in the reference report."""

    def __init__(self, check: Verdict) -> None:
        self.model = check.model
        self.points = {build_point_key(point): point for point in check.points}
        self.examples = check.examples
        self._profiles = check.profiles

    def validate_profile(self, profile_id: str, data_hash: str | None) -> None:
        """Raise if the sensor gave other data under that profile then. Its own data need not show the change."""
        stored_profile = self._profiles.get(profile_id)
        if stored_profile and stored_profile.data_hash != data_hash:
            raise SensorRobustError(f"The --sensor-compare report was made with another sensor. {REGENERATE_HINT}")

    def list_examples(
        self, requirement_index: int = 0, operators: Mapping[str, Operator] | None = None
    ) -> list[tuple[Profile | None, Perturbations]]:
        """Return the generated examples of the released model."""
        examples = []
        for example in self.examples.checked if self.examples else ():
            if example.requirement != requirement_index:
                continue
            profile = None
            if example.profile is not None:
                profile = Profile(self._profiles[example.profile].phases)
            examples.append((profile, restore_perturbations(example, operators)))
        return examples

    def find_point(self, point: Point) -> Point | None:
        return self.points.get(build_point_key(point))

    def flags_all_rows(self, point: Point) -> bool:
        reference_point = self.find_point(point)
        return reference_point is not None and reference_point.metrics.get("availability") == 0

    def get_value(self, point: Point, metric_name: str, step: Perturbations | None = None) -> float | None:
        """Return the released model's metric at `point`, or None if it was not finite there.

        `step` is given if `point` is its automatic ramp. If the report lacks that ramp, the one of the same shape that
        all gases share is used, or another automatic one, and else the step.
        """
        reference_point = self.find_point(point)
        if reference_point is None and step is not None:
            operator_name = next(compress(point.levels, map(is_shapeless_drift, step)))
            shapes = (point.options[operator_name]["shape"], *_STORED_RAMP_SHAPES)
            for perturbations in (*(set_drift_shape(step, shape) for shape in shapes), step):
                _, options = describe_perturbations(perturbations)
                reference_point = reference_point or self.find_point(replace(point, options=options))
        if reference_point is None and all(other.settings != point.settings for other in self.points.values()):
            stored_settings = next((other.settings for other in self.points.values()), None)
            raise SensorRobustError(
                f"The --sensor-compare report has no {metric_name} with this check's settings "
                f"({point.settings or 'none'}); it has {stored_settings or 'none'}. {REGENERATE_HINT}"
            )
        if reference_point is None or metric_name not in reference_point.metrics:
            levels = f"{point.levels or 'the clean point'}{' under this profile' if point.profile else ''}"
            raise SensorRobustError(f"The --sensor-compare report has no {metric_name} for {levels}. {REGENERATE_HINT}")
        return reference_point.metrics[metric_name]


@cache_per_instance
def get_reference_check(
    evaluator: Evaluator, reference_report: ReferenceReport, check_name: str, spec_name: str | None
) -> ReferenceCheck:
    """Find a check by its name, never by its model's, and verify that it scored the same data as `evaluator`."""
    checks = [check for check in reference_report.report.checks if check.comparable_name == check_name and check.points]
    if len({check.spec for check in checks}) > 1:
        checks = [check for check in checks if check.spec == spec_name]
    if not checks:
        raise SensorRobustError(f"The --sensor-compare report has no results for {check_name!r}. {REGENERATE_HINT}")
    if len(checks) > 1:
        raise SensorRobustError(
            f"The --sensor-compare report holds {len(checks)} models. Make one of the released model alone."
        )
    (check,) = checks
    if not has_regression_limit(check) and any(map(has_regression_limit, _select_benches(reference_report, check))):
        raise SensorRobustError(
            f"In the --sensor-compare report, another bench than {check_name!r} has this test's regression limits. "
            f"Benches are matched in the order of their first use. {REGENERATE_HINT}"
        )
    data_hash, rows_hash = compute_data_hashes(evaluator)
    if check.data_hash != data_hash:
        raise SensorRobustError(
            f"The --sensor-compare report was made on other data, or with another [sensor] seed. {REGENERATE_HINT}"
        )
    _validate_same_restarts(check, evaluator)
    if check.rows_hash != rows_hash:
        row_count = len(evaluator.rows.raw_indices)
        raise SensorRobustError(
            f"The --sensor-compare report scored other rows ({check.rows} then, {row_count} now). "
            f"Both models need the same window and inputs. {REGENERATE_HINT}"
        )
    return ReferenceCheck(check)


def _validate_same_restarts(check: Verdict, evaluator: Evaluator) -> None:
    """Raise if the state of the pipeline was reset at other rows in the reference report, which changes its errors."""
    timeline, sensor = evaluator.timeline, evaluator.sensor
    is_streaming = evaluator.model.window == "full"
    if evaluator.truth.per_exposure or not (is_streaming or sensor.user_features):
        return
    sequence_count = len(timeline.sequence_starts)
    if check.sequences is None:  # Up to 0.2.0, each gap, file and missing input reset the state.
        was_reset_more = len(np.union1d(timeline.starts, timeline.file_starts)) > sequence_count
        if not was_reset_more and not (is_streaming and ExclusionReason.MISSING_INPUT in check.left_out):
            return
    elif check.sequences == sequence_count:
        return
    raise SensorRobustError(
        "The --sensor-compare report restarted the model's state at other rows: it was made with another `restart`, or "
        f"by a release that restarted at each gap. {REGENERATE_HINT}"
    )


def _select_benches(reference_report: ReferenceReport, check: Verdict) -> list[Verdict]:
    """Return the checks of all benches of the same Python test."""
    return [other for other in reference_report.report.checks if other.id == check.id]


def has_regression_limit(check: Verdict) -> bool:
    return any(limit.metric.endswith("_regression") for limit in check.limits)


def find_missing_checks(reference: Report, verdicts: list[Verdict]) -> list[Verdict]:
    """Return the checks of `reference` that are not among those of `verdicts` that ran."""
    completed_names = {verdict.comparable_name for verdict in verdicts if verdict.passed and verdict.points}

    def is_expected(check: Verdict) -> bool:
        """The number of a test's benches may vary, but none that had a regression limit may be dropped."""
        test_name = _BENCH_SUFFIX.sub("", check.comparable_name)
        if check.spec or test_name == check.comparable_name:
            return bool(check.points)
        return test_name in completed_names and has_regression_limit(check)

    reference_checks = {(check.comparable_name, check.spec): check for check in filter(is_expected, reference.checks)}
    current_keys = {
        (check.comparable_name, check.spec) for check in verdicts if check.status not in ("skipped", "not run")
    }
    # A spec may have moved, but each of its checks needs a new check of the same name.
    new_check_counts = Counter(name for name, _ in current_keys - reference_checks.keys())
    missing_checks = []
    for key, check in reference_checks.items():
        if key not in current_keys:
            new_check_counts[check.comparable_name] -= 1
            if new_check_counts[check.comparable_name] < 0:
                missing_checks.append(check)
    return missing_checks
