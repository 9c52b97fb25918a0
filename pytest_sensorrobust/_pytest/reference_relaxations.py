"""List the relaxations against the `--sensor-compare` report, and tell a removed check from one that did not run."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import pytest

from .._types.errors import SensorRobustError
from .._types.verdict import Relaxation, Verdict
from .._verdict.reference_report import ReferenceReport, read_report
from .._verdict.verdict_relaxations import list_relaxations
from .options import OptionValue
from .reference_checks import is_outside_collection
from .resources.run import get_run_context
from .resources.specs import get_spec_path


def list_report_relaxations(
    config: pytest.Config,
    verdicts: Sequence[Verdict],
    collected_node_ids: Sequence[str],
    deselected_tests: Collection[tuple[str, str | None]],
) -> list[Relaxation]:
    """`deselected_tests` holds (comparable name, spec) pairs."""
    reference_report = get_run_context(config).reference_report
    assert reference_report is not None
    references = _read_reference_checks(reference_report)
    test_names = {reference.id: reference.comparable_name for reference in reversed(references)}

    def is_removed(check: Verdict) -> bool:
        if check.spec is not None:
            return _is_spec_check_removed(config, check)
        test_name = test_names[check.id]
        test_verdicts = [verdict for verdict in verdicts if verdict.comparable_name == test_name]
        if test_verdicts:  # `check` is one of the test's further benches.
            has_requirements = bool(check.definition and check.definition.requirements)
            return has_requirements and any(verdict.passed for verdict in test_verdicts)
        if (test_name, None) in deselected_tests:
            return False
        return _is_test_removed(config, check, collected_node_ids)

    return list_relaxations(references, verdicts, is_removed)


def _read_reference_checks(reference_report: ReferenceReport) -> list[Verdict]:
    """Return none if the report is unusable, which fails the run elsewhere."""
    with suppress(SensorRobustError):
        return reference_report.report.checks
    with suppress(SensorRobustError):  # Another seed changes no limit, but it changes the hash of the data.
        report = read_report(reference_report.path)
        if report.passed:
            for check in report.checks:
                check.data_hash = None
                if check.definition:
                    check.definition.data = None
            return report.checks
    return []


def _is_spec_check_removed(config: pytest.Config, check: Verdict) -> bool:
    path = get_spec_path(OptionValue(check.id.partition("::")[0], config.rootpath))
    if not path.exists():
        return True
    try:
        spec = get_run_context(config).specs.get_spec(path)
    except SensorRobustError:
        return False
    return all(spec_check.name != check.name for spec_check in spec.checks)


def _is_test_removed(config: pytest.Config, check: Verdict, collected_node_ids: Sequence[str]) -> bool:
    """A test that was not collected may only have been ignored, or its module may have failed to import."""
    function_id = check.id.partition("[")[0]
    try:
        source = (config.rootpath / function_id.partition("::")[0]).read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    if check.id in collected_node_ids or is_outside_collection(config, check):
        return False
    collected_ids = [node_id for node_id in collected_node_ids if node_id.partition("[")[0] == function_id]
    if collected_ids:
        # One case of its parameters is gone, unless the ids differ in the model's name or the run has stopped early.
        return not any(_has_parameters(node_id, check.comparable_name) for node_id in collected_ids)
    return not all(re.search(rf"\b{re.escape(name)}\b", source) for name in function_id.split("::")[1:])


def _has_parameters(node_id: str, comparable_name: str) -> bool:
    parameter_ids, expected_ids = (text.partition("[")[2][:-1].split("-") for text in (node_id, comparable_name))
    return set(filter(None, expected_ids)) <= set(parameter_ids)
