"""The verdict of the whole run: built from pytest's reports on the controller, and written to every report file."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from .._reports.builder import build_report
from .._reports.output_files import Outputs
from .._reports.terminal import format_summary_lines
from .._reports.writer import write_reports
from .._types.errors import SensorRobustError
from .._types.verdict import Relaxation, Report, Verdict
from .options import MARKER, Options

EVALUATED_MODELS_ATTRIBUTE = "sensorrobust_evaluated"
"""The test report attribute that lists the models that the test evaluated."""
USES_RUN_BENCH_ATTRIBUTE = "sensorrobust_uses_run_bench"
"""The test report attribute that is true for a check or a `sensor_bench` test, and false for a test's own benches."""


class RunVerdict:
    """Collects verdicts, and fails a run that would otherwise pass without checking a model."""

    def __init__(self, config: pytest.Config, options: Options) -> None:
        self._config = config
        self._options = options
        self._verdicts: dict[str, Verdict] = {}
        self._extra_verdicts: dict[str, list[Verdict]] = {}
        """By node id, for a test's benches after the first."""
        self._run_bench_ids: set[str] = set()
        self._evaluated_models: set[str] = set()
        self._problems: list[str] = []
        self._relaxations: list[Relaxation] = []
        self._first_node_id_by_error: dict[str, str] = {}
        self._output_paths: list[tuple[str, Path]] = []
        self._report: Report | None = None
        self.deselected_tests: set[tuple[str, str | None]] = set()
        """The comparable name and the spec of each test that was deselected."""

    def add_placeholders(self, placeholders: Iterable[Verdict]) -> None:
        """Register the collected checks, so that a check that never runs is still reported."""
        self._verdicts |= {placeholder.id: placeholder for placeholder in placeholders}

    def add_report(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        """Record one phase of one test. pytest's outcome determines the verdict's status."""
        if report.when == "call":
            self._evaluated_models.update(getattr(report, EVALUATED_MODELS_ATTRIBUTE, ()))
        previous_verdict = self._verdicts.get(report.nodeid)
        verdicts_json = getattr(report, MARKER, None)
        if getattr(report, USES_RUN_BENCH_ATTRIBUTE, False):
            self._run_bench_ids.add(report.nodeid)
        verdict = previous_verdict
        if verdicts_json:
            verdict, *self._extra_verdicts[report.nodeid] = msgspec.json.decode(verdicts_json, type=list[Verdict])
        if verdict is None:
            if not report.passed and (report.failed or report.when == "collect"):
                self._add_report_without_verdict(report)
            return
        if previous_verdict is not None and previous_verdict.status in ("failed", "error"):
            # An earlier failure, such as a subtest's, takes precedence.
            verdict.status, verdict.message = previous_verdict.status, previous_verdict.message
        elif report.failed and not verdicts_json:  # In teardown, or its worker crashed.
            verdict.status, verdict.message = "error", _get_failure_summary(report)
        elif report.skipped:
            verdict.status = "skipped"
        elif not report.failed and report.when != "teardown":
            verdict.status = "passed" if report.when == "call" else "not run"
        verdict.passed = verdict.status == "passed"
        self._verdicts[report.nodeid] = verdict
        if verdicts_json and report.failed and verdict.status == "error":
            # A model that does not load fails every check. Show its traceback only once.
            first_node_id = self._first_node_id_by_error.setdefault(report.longreprtext, report.nodeid)
            if first_node_id != report.nodeid:
                report.longrepr = f"The same error as in {first_node_id}"

    def _add_report_without_verdict(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if report.when == "collect":
            status: Any = "error" if report.failed else "skipped"
            name = report.nodeid or "collection"
            self._verdicts[name] = Verdict(name=name, id=name, status=status, message=_get_failure_summary(report))
        elif not report.nodeid.startswith(f"{MARKER}::"):
            self._problems.append(f"{report.nodeid} failed.")

    def finish_run(self, session: pytest.Session, collected_node_ids: Sequence[str]) -> None:
        """Apply the rules of the whole run, and write the reports."""
        index_by_node_id = {node_id: index for index, node_id in enumerate(collected_node_ids)}
        verdicts = []
        for verdict in sorted(self._verdicts.values(), key=lambda verdict: index_by_node_id.get(verdict.id, -1)):
            extra_verdicts = self._extra_verdicts.get(verdict.id, [])
            verdicts += [
                verdict,
                *(replace(extra, status=verdict.status, passed=verdict.passed) for extra in extra_verdicts),
            ]
        if self._options.reference_report_path:
            from .reference_relaxations import list_report_relaxations

            self._relaxations = list_report_relaxations(
                self._config, verdicts, collected_node_ids, self.deselected_tests
            )
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            error_messages, placeholders = self._find_run_errors(session, verdicts)
            verdicts += placeholders
            for name, error_message in error_messages.items():
                self._fail_run(session, name, error_message)
        else:
            self._problems.append("The run was interrupted, or stopped by an error, before all checks had run.")
        self._output_paths = self._get_output_paths(session, verdicts)
        if self._output_paths:
            try:
                write_reports(self._build_report(session, verdicts), self._output_paths)
            except SensorRobustError as error:
                self._fail_run(session, "reports", str(error))
        self._report = self._build_report(session, verdicts)

    def sync_reports_with_exit_status(self, session: pytest.Session) -> None:
        """Fail the reports if something, such as --max-warnings, failed the run after they were written."""
        if self._report and self._report.passed and session.exitstatus != pytest.ExitCode.OK:
            with suppress(SensorRobustError):  # Then no report is left, and the run has failed already.
                if self._options.first_release_path:
                    Outputs().remove_file(self._options.first_release_path)
                checks = self._report.checks
                write_reports(self._build_report(session, checks), self._get_output_paths(session, checks))

    def _get_output_paths(self, session: pytest.Session, verdicts: list[Verdict]) -> list[tuple[str, Path]]:
        paths = list(self._options.report_paths.items())
        first_release_path = self._options.first_release_path
        if first_release_path:
            # Only a run that passed may become the reference report, even if --sensor-json names the same file.
            paths = [(name, path) for name, path in paths if path.resolve() != first_release_path.resolve()]
            has_points = any(verdict.points for verdict in verdicts)
            is_complete = has_points and not any(verdict.status in ("error", "not run") for verdict in verdicts)
            if is_complete and session.exitstatus == pytest.ExitCode.OK:
                paths.append(("json", first_release_path))
        return paths

    def _build_report(self, session: pytest.Session, verdicts: list[Verdict]) -> Report:
        return build_report(
            verdicts,
            self._problems,
            passed=session.exitstatus == pytest.ExitCode.OK,
            seed=self._options.seed,
            root=self._config.rootpath,
            include_versions=bool(self._output_paths),
            relaxations=self._relaxations,
        )

    def _find_run_errors(
        self, session: pytest.Session, verdicts: list[Verdict]
    ) -> tuple[dict[str, str], Sequence[Verdict]]:
        """Return the error messages that fail the run, by node name, and placeholders for the missing checks."""
        options = self._options
        error_messages: dict[str, str] = {}
        placeholders: Sequence[Verdict] = ()
        requires_check = options.is_verdict_requested
        failed_verdicts = [verdict for verdict in verdicts if verdict.status in ("failed", "error")]
        if options.reference_report_path:
            from .reference_checks import compare_run

            comparison = compare_run(self._config, verdicts, self.deselected_tests)
            placeholders = comparison.placeholders
            if comparison.is_partial:
                requires_check = bool(options.specs)
            is_reported = any(verdict.message == comparison.error_message for verdict in failed_verdicts)
            if comparison.error_message and not is_reported:
                error_messages["compare"] = comparison.error_message
        elif options.reference_model:
            from .reference_checks import explain_unused_model

            if error_message := explain_unused_model(self._config, verdicts):
                error_messages["compare"] = error_message
        if session.shouldfail:  # The run stopped early, as with --maxfail.
            return error_messages, placeholders

        checked_models = self._evaluated_models | {verdict.model for verdict in failed_verdicts}
        unchecked_models = [name for name in options.models if name not in checked_models]
        if unchecked_models:
            error_messages["model_evaluated"] = (
                f"No test that ran evaluated {', '.join(unchecked_models)}. "
                "Run a spec, or a test that uses sensor_bench; a check of the recipe does not count. "
                "The built-in spec runs by default only if no user-defined limits can have been missed: no path "
                "arguments, nothing ignored or skipped, and no *.sensor.toml under the rootdir. "
                "To run it explicitly, pass --sensor-spec=builtin."
            )
        elif not failed_verdicts:
            if any(verdict.status == "not run" for verdict in verdicts) and not self._config.getoption("setuponly"):
                error_messages["checks_ran"] = "The run ended before all of its checks had run."
            elif requires_check and not self._evaluated_models and not any(map(self._is_passing_check, verdicts)):
                error_messages["checks_ran"] = (
                    "A spec or a report was requested, but no check evaluated a model. Select at least one check."
                )
        return error_messages, placeholders

    def _is_passing_check(self, verdict: Verdict) -> bool:
        # A Bench that a test builds itself does not use a spec.
        is_requested = verdict.id in self._run_bench_ids or not self._options.specs
        return verdict.passed and bool(verdict.points) and is_requested

    def _fail_run(self, session: pytest.Session, name: str, error_message: str) -> None:
        """Fail the run through a test report, so that the exit code, the terminal and JUnit agree."""
        self._problems.append(error_message)
        session.testscollected += 1  # Otherwise pytest's progress would exceed 100 %.
        node_id = f"{MARKER}::{name}"
        for when, outcome, text in (("call", "failed", error_message), ("teardown", "passed", None)):
            report = pytest.TestReport(node_id, (MARKER, None, node_id), {}, outcome, text, when)  # type: ignore[arg-type]
            self._config.hook.pytest_runtest_logreport(report=report)
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def print_summary(self, terminal: Any) -> None:
        """Print the table of checks."""
        report = self._report
        if report is None or not (self._options.is_verdict_requested or any(check.points for check in report.checks)):
            return
        if report.passed and not report.checks:
            return
        terminal.section("sensorrobust")
        terminal_width = self._config.get_terminal_writer().fullwidth
        for line, markup in format_summary_lines(_deduplicate_error_messages(report), terminal_width):
            terminal.line(line, **markup)
        if self._options.first_release_path:
            if not self._options.reference_model:
                terminal.line("first release: regression limits were skipped", yellow=True)
            if not report.passed:
                file_name = self._options.first_release_path.name
                terminal.line(f"first release: {file_name} was not written, because the run failed", red=True)
        for report_format, path in self._output_paths:
            if path.exists():
                terminal.line(f"{report_format} report: {path}")


def _deduplicate_error_messages(report: Report) -> Report:
    """Keep each error's message at the first check that has it."""
    seen_messages: set[str | None] = set()
    checks = []
    for check in report.checks:
        if check.status == "error":
            if check.message in seen_messages:
                check = replace(check, message=None)
            else:
                seen_messages.add(check.message)
        checks.append(check)
    return replace(report, checks=checks)


def _get_failure_summary(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2]
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return crash.message.partition("\n")[0]
    return report.longreprtext.strip().rpartition("\n")[2]
