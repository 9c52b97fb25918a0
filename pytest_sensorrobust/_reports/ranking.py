"""Which of several models pass, and how they rank."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .._types.formatting import NO_SKILL_TEXT, format_limit_key
from .._types.value_formatting import format_limit, format_rounded, format_value
from .._types.verdict import LimitSummary, Report, Verdict

type ModelStatus = Literal["passed", "failed", "error", "incomplete", "blocked"]
type CheckKey = tuple[str | None, str]

RANKING_RULE = (
    "Models rank by the fewest checks not passed, then by the lowest field score, "
    "then by the largest relative margin at their closest limit."
)
FIELD_SCORE_NOTE = "The field score is the expected error under assumed field drift: a rough guide, not a measurement."
_MAX_LISTED_CHECKS = 3


class RankedModel(NamedTuple):
    """One model's row. `cells` follow `Ranking.columns`, after the rank, the model and the verdict."""

    rank: int
    model: str
    status: ModelStatus
    cells: list[str]


@dataclass(frozen=True)
class Ranking:
    """The models that a run compares, best first."""

    columns: list[str]
    rows: list[RankedModel]
    has_field_score: bool

    def format_counts(self) -> str:
        counts = Counter(row.status for row in self.rows)
        text = f"{counts['passed']} of {len(self.rows)} models pass"
        if counts["incomplete"]:
            text += f", {counts['incomplete']} incomplete"
        if counts["blocked"]:
            text += f", {counts['blocked']} blocked by a failure elsewhere in the run"
        return text


def build_check_key(check: Verdict) -> CheckKey:
    """Return a key that the verdicts of one check share across models."""
    return check.spec, check.comparable_name or check.name


def lacks_skill(check: Verdict) -> bool:
    """Return whether the model does not beat a constant for some gas."""
    return any(comparison.beats_constant is False for comparison in check.constant_comparisons)


def rank_models(report: Report) -> Ranking | None:
    """Rank the models that share a check or a sensor's field score by `RANKING_RULE`. None if there are none."""
    scores_by_sensor = _collect_field_scores(report.checks)
    expected_keys = _collect_expected_keys(report.checks)
    models = dict.fromkeys([*expected_keys, *(model for scores in scores_by_sensor.values() for model in scores)])
    if not models:
        return None
    checks_by_model = {model: [check for check in report.checks if check.model == model] for model in models}
    for model, keys in expected_keys.items():  # A deselected check has no verdict, and must not count as passed.
        present_keys = set(map(build_check_key, checks_by_model[model]))
        checks_by_model[model] += [
            Verdict(name=name, spec=spec) for spec, name in keys if (spec, name) not in present_keys
        ]

    sort_keys = {
        model: (
            sum(check.status != "passed" for check in checks),
            sum(_rank_field_score(model, scores) for scores in scores_by_sensor.values()),
            -min((_compute_relative_margin(limit) for _, limit in _list_limits(checks)), default=-math.inf),
        )
        for model, checks in checks_by_model.items()
    }
    is_blocked = _has_run_wide_failure(report, list(models))
    rows = []
    for model in sorted(models, key=sort_keys.__getitem__):
        checks = checks_by_model[model]
        cells = [f"{sum(check.status == 'passed' for check in checks)} of {len(checks)}"]
        cells += [_format_field_score(scores.get(model)) for scores in scores_by_sensor.values()]
        rank = 1 + sum(key < sort_keys[model] for key in sort_keys.values())
        status = _get_model_status(checks, is_blocked=is_blocked)
        rows.append(RankedModel(rank, model, status, [*cells, _format_remarks(checks)]))

    score_columns = [f"field score on {sensor_label}" for sensor_label in scores_by_sensor]
    if len(score_columns) == 1:
        score_columns = ["field score"]
    columns = ["rank", "model", "verdict", "checks passed", *score_columns, "remarks"]
    return Ranking(columns, rows, has_field_score=bool(score_columns))


def _collect_expected_keys(checks: Sequence[Verdict]) -> dict[str, list[CheckKey]]:
    """Return the checks that each of several `--sensor-model` values must pass. Empty unless models share a check."""
    models_by_key: dict[CheckKey, set[str]] = {}
    for check in checks:
        if check.model:
            models_by_key.setdefault(build_check_key(check), set()).add(check.model)
    models = {model for key_models in models_by_key.values() if len(key_models) > 1 for model in key_models}
    if not models:
        return {}
    # A test that builds its own bench is not parametrized by model, so the other models do not lack it.
    parametrized_checks = [
        check for check in checks if check.spec or (check.model in models and check.name != build_check_key(check)[1])
    ]
    keys = list(dict.fromkeys(map(build_check_key, parametrized_checks)))
    return {check.model: keys for check in checks if check.model and (check.spec or check.model in models)}


def _collect_field_scores(checks: Sequence[Verdict]) -> dict[str, dict[str, Verdict]]:
    """Return each model's check with a field score, for each sensor and spec on which several models have one."""
    scores_by_sensor: dict[str, dict[str, Verdict]] = {}
    for check in checks:
        if check.field_score is not None and check.model:
            sensor_label = str(check.sensor)
            if check.spec:
                sensor_label += f", spec {check.spec}"
            scores_by_sensor.setdefault(sensor_label, {})[check.model] = check
    return {sensor_label: scores for sensor_label, scores in scores_by_sensor.items() if len(scores) > 1}


def _rank_field_score(model: str, check_by_model: dict[str, Verdict]) -> int:
    """Count the models with a lower score. Ranks are summed, because the scores of two sensors are not comparable."""
    scores = {name: check.field_score for name, check in check_by_model.items() if check.field_score is not None}
    return sum(score < scores.get(model, math.inf) for score in scores.values())


def _format_field_score(check: Verdict | None) -> str:
    if check is None or check.field_score is None:
        return "none"
    return format_rounded(check.field_score, check.units_of_measure.get("mae"))


def _has_run_wide_failure(report: Report, models: Sequence[str]) -> bool:
    """Return whether the run has a failure that belongs to none of `models`."""
    if report.passed:
        return False
    failed_checks = [check for check in report.checks if check.status not in ("passed", "skipped")]
    return bool(report.problems) or not failed_checks or any(check.model not in models for check in failed_checks)


def _get_model_status(checks: Sequence[Verdict], *, is_blocked: bool) -> ModelStatus:
    statuses = {check.status for check in checks}
    if "failed" in statuses:
        return "failed"
    if "error" in statuses:
        return "error"
    if statuses != {"passed"}:
        return "incomplete"
    return "blocked" if is_blocked else "passed"


def _list_limits(checks: Sequence[Verdict]) -> list[tuple[Verdict, LimitSummary]]:
    """Leave out a limit that single units violate within `min_yield`."""
    pairs = [(check, limit) for check in checks for limit in check.limits]
    return [(check, limit) for check, limit in pairs if not limit.passed or _compute_relative_margin(limit) >= 0]


def _compute_relative_margin(limit: LimitSummary) -> float:
    if limit.margin is None:
        return -math.inf
    return limit.margin / (abs(limit.bound) or 1)


def _format_check_name(check: Verdict) -> str:
    spec, name = build_check_key(check)
    return name if spec else name.partition("::")[2] or name


def _format_remarks(checks: Sequence[Verdict]) -> str:
    """Name the checks that did not pass, or else the closest limit."""
    remarks = []
    for status in ("failed", "error", "not run", "skipped"):
        if names := [_format_check_name(check) for check in checks if check.status == status]:
            remarks.append(f"{status}: {', '.join(names[:_MAX_LISTED_CHECKS])}")
            if len(names) > _MAX_LISTED_CHECKS:
                remarks[-1] += f" and {len(names) - _MAX_LISTED_CHECKS:,} more"
    if not remarks and (limits := _list_limits(checks)):
        check, limit = min(limits, key=lambda pair: _compute_relative_margin(pair[1]))
        metric = format_limit_key(limit.metric, limit.target)
        remarks.append(
            f"closest limit: {metric} {format_value(limit)} {format_limit(limit)} in {_format_check_name(check)}"
        )
    if any(map(lacks_skill, checks)):
        remarks.append(NO_SKILL_TEXT)
    return "; ".join(remarks)
