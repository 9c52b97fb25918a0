"""Compare the set of checks that ran with the checks in the `--sensor-compare` report."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

from .._types.errors import SensorRobustError
from .._types.verdict import Report, Verdict
from .._verdict.reference_report import REGENERATE_HINT, find_missing_checks, has_regression_limit
from .options import OPTIONS, OptionValue
from .resources.run import get_run_context
from .resources.specs import get_spec_path


class RunComparison(NamedTuple):
    error_message: str | None = None
    """Why the comparison fails the run, or None if it does not."""
    placeholders: Sequence[Verdict] = ()
    """A "not run" verdict for each missing check that the run does not list yet."""
    is_partial: bool = False
    """Whether the user's test selection excluded checks of the reference report."""


def compare_run(
    config: pytest.Config, verdicts: list[Verdict], deselected_tests: Iterable[tuple[str, str | None]]
) -> RunComparison:
    """Compare `verdicts` with the reference report. `deselected_tests` holds (comparable name, spec) pairs."""
    try:
        missing_checks = find_missing_checks(_read_reference_report(config), verdicts)
    except SensorRobustError as error:
        return RunComparison(str(error))
    if missing_checks:
        required_checks = _find_required_missing_checks(config, verdicts, deselected_tests)
        if not required_checks:
            return RunComparison(is_partial=True)
        check_names = ", ".join(check.name for check in required_checks)
        return RunComparison(
            f"The --sensor-compare report has checks that did not run: {check_names}. "
            f"Run them all, unless the report is outdated. {REGENERATE_HINT}",
            _build_placeholders(config, required_checks, verdicts),
        )
    return RunComparison(_explain_missing_limit(verdicts, "report"))


def explain_unused_model(config: pytest.Config, verdicts: list[Verdict]) -> str | None:
    """Return an error message if no limit has used the released model, except in a partial local run."""
    arguments = config.invocation_params.args
    has_selection = _has_selection_option(arguments) or config.args_source is pytest.Config.ArgsSource.ARGS
    is_partial = has_selection or not {"--lf", "--last-failed"}.isdisjoint(arguments)
    if is_partial and not config.stash[OPTIONS].requires_all_reference_checks:
        return None
    return _explain_missing_limit(verdicts, "model")


def _explain_missing_limit(verdicts: list[Verdict], reference_kind: str) -> str | None:
    if any(verdict.status in ("failed", "error") or has_regression_limit(verdict) for verdict in verdicts):
        return None
    return f"No limit uses the --sensor-compare {reference_kind}. Add one, such as max_mae_regression = 0.1."


def _build_placeholders(config: pytest.Config, missing_checks: list[Verdict], verdicts: list[Verdict]) -> list[Verdict]:
    """Return a verdict for each missing check and each of the run's models."""
    model_names: list[str | None] = [*config.stash[OPTIONS].models]
    model_by_spec = {verdict.spec: verdict.model for verdict in verdicts}
    listed_checks = {(verdict.comparable_name, verdict.spec) for verdict in verdicts}
    return [
        Verdict(
            name=check.name,
            id=check.id,
            comparable_name=check.comparable_name,
            spec=check.spec,
            model=model,
        )
        for check in missing_checks
        if (check.comparable_name, check.spec) not in listed_checks
        for model in (model_names if len(model_names) > 1 else [model_by_spec.get(check.spec)])
    ]


def _read_reference_report(config: pytest.Config) -> Report:
    reference_report = get_run_context(config).reference_report
    assert reference_report is not None
    return reference_report.report


def _find_required_missing_checks(
    config: pytest.Config, verdicts: list[Verdict], deselected_tests: Iterable[tuple[str, str | None]]
) -> list[Verdict]:
    """Return the reference checks that did not run, except those that the user's test selection excludes."""
    reference_report = _read_reference_report(config)
    if config.stash[OPTIONS].requires_all_reference_checks:
        return find_missing_checks(reference_report, verdicts)
    # Only the command line counts: a `-m` in addopts must not hide a deleted check permanently.
    if _has_selection_option(config.invocation_params.args):
        deselected_verdicts = [
            Verdict(name=name, id=name, comparable_name=name, spec=spec, status="passed")
            for name, spec in deselected_tests
        ]
        verdicts = [*verdicts, *deselected_verdicts]
    missing_checks = find_missing_checks(reference_report, verdicts)
    return [check for check in missing_checks if not is_outside_collection(config, check)]


def is_outside_collection(config: pytest.Config, check: Verdict) -> bool:
    """Return whether `check` still exists, but outside the paths and node ids that this run collected."""
    file_name, _, test_name = check.id.partition("::")
    check_path = get_spec_path(OptionValue(file_name, config.rootpath))
    if not _is_check_defined(config, check, check_path):
        return False
    if {"--lf", "--last-failed"} & {*config.invocation_params.args}:  # It drops tests without deselecting them.
        return True

    def contains_check(argument: str) -> bool:
        path, _, selected_name = argument.partition("::")
        if selected_name and not f"{test_name}::".startswith((f"{selected_name}::", f"{selected_name}[")):
            return False
        return check_path.resolve().is_relative_to(Path(config.invocation_params.dir, path).resolve())

    if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        return False
    return not any(map(contains_check, config.args))


def _is_check_defined(config: pytest.Config, check: Verdict, path: Path) -> bool:
    if check.spec is None:  # A Python test, which cannot be looked up without collecting its module.
        return path.exists()
    try:
        spec = get_run_context(config).specs.get_spec(path)
    except SensorRobustError:
        return False
    return any(spec_check.name == check.name for spec_check in spec.checks)


def _has_selection_option(arguments: Sequence[str]) -> bool:
    return any(str(argument).startswith(("-k", "-m", "--deselect")) for argument in arguments)
