"""The hooks of one run. They import and do almost nothing unless the run uses a model, a spec or a plugin fixture."""

import sys
from collections.abc import Generator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .._bench.context import record_benches
from .options import LOCAL_WORKER_COUNT_KEY, MARKER, SPEC_SUFFIX, Options
from .private_api import adjust_hypothesis_settings, get_fixture_functions
from .running_test import RunningItem
from .tracebacks import convert_nested_skip_to_error, hide_plugin_frames
from .uncollected_specs import find_specs_outside_testpaths

if TYPE_CHECKING:
    from .bench_results import BenchResults
    from .exit_guard import ExitGuard
    from .run_verdict import RunVerdict

# These count as plugin fixtures even if a conftest overrides them.
_OVERRIDABLE_FIXTURES = {"sensor_bench", "sensor_model", "sensor_source"}
_RUNNING_ITEM = pytest.StashKey[RunningItem]()
_DESELECTED_KEY = "sensorrobust_deselected"
_MODEL_LOADER_MODULE = "pytest_sensorrobust._loading.models"


def _uses_plugin_fixtures(item: pytest.Item) -> bool:
    functions = get_fixture_functions(item)
    return any(
        name in _OVERRIDABLE_FIXTURES or function.__module__ == f"{__package__}.fixtures"
        for name, function in functions.items()
    )


def _get_bench_results(item: pytest.Item) -> BenchResults | None:
    running_item = item.stash.get(_RUNNING_ITEM, None)
    if running_item is None:
        return None
    return running_item.bench_results


def _get_worker_host(gateway_spec: Any) -> str:
    """Return the host of a pytest-xdist worker, or "" for the local machine."""
    host = str(gateway_spec.ssh or gateway_spec.socket or "").partition(":")[0]
    if host in ("127.0.0.1", "localhost"):
        return ""
    return host


class GatePlugin:
    """Holds the state that the collection, test and session hooks share."""

    def __init__(self, config: pytest.Config, options: Options) -> None:
        self.config = config
        self.options = options
        self.is_worker = hasattr(config, "workerinput")
        self._ignored_paths: list[Path] = []
        self._unfinished_collector_ids: set[str] = set()
        """The collectors that were skipped or failed. They may contain user-defined limits."""
        self._collected_node_ids: list[str] = []
        self._is_collection_extended = False
        self._exit_guard: ExitGuard | None = None
        self._running_item: RunningItem | None = None

    @cached_property
    def run_verdict(self) -> RunVerdict:
        from .run_verdict import RunVerdict

        return RunVerdict(self.config, self.options)

    @property
    def _is_active(self) -> bool:
        return self.options.is_verdict_requested or "run_verdict" in vars(self)

    def _install_exit_guard(self) -> None:
        """Called at the first sign that the run uses the plugin, so that other projects are unaffected."""
        if self._exit_guard is None:
            from .exit_guard import ExitGuard

            self._exit_guard = ExitGuard(self.config)
            self._exit_guard.install_handlers()
            self.config.add_cleanup(self._exit_guard.remove_handlers)

    def pytest_sessionstart(self) -> None:
        if self.options.is_verdict_requested:
            self._install_exit_guard()

    def pytest_collect_file(self, file_path: Path) -> None:
        if file_path.name.lower().endswith(SPEC_SUFFIX):
            self._install_exit_guard()

    def pytest_report_header(self) -> list[str]:
        if not self.options.is_verdict_requested:
            return []
        fields = []
        if self.options.models:
            fields.append(f"model {', '.join(self.options.models)}")
        if self.options.specs:
            fields.append(f"spec {', '.join(spec.text for spec in self.options.specs)}")
        fields.append(f"seed {self.options.seed}")
        return [f"sensorrobust: {'; '.join(fields)}"]

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        worker_hosts = [_get_worker_host(gateway_spec) for gateway_spec in node.nodemanager.specs]
        node.workerinput[LOCAL_WORKER_COUNT_KEY] = worker_hosts.count(_get_worker_host(node.gateway.spec))

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        is_ignored = yield
        if is_ignored:
            self._ignored_paths.append(collection_path)
        return is_ignored

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._unfinished_collector_ids.add(report.nodeid)
            if self.options.is_verdict_requested and not self.is_worker:
                self.run_verdict.add_report(report)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if _uses_plugin_fixtures(item):
            item.add_marker(MARKER)
        if item.get_closest_marker(MARKER):
            self._install_exit_guard()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        # Runs before -k and -m, because deselected limits must still disable the built-in spec.
        has_plugin_items = any(item.get_closest_marker(MARKER) for item in items)
        uncollected_specs = find_specs_outside_testpaths(self.config)
        if self.options.is_verdict_requested or has_plugin_items or uncollected_specs:
            from .collection import add_spec_items, build_uncollected_spec_items

            self._is_collection_extended = True
            add_spec_items(session, items, self._ignored_paths, self._unfinished_collector_ids)
            yield
            # Added after -k and -m, so they are never deselected.
            items += build_uncollected_spec_items(session, uncollected_specs)
        else:
            yield

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        if self.options.reference_report_path:
            from .item_verdicts import build_placeholder

            placeholders = map(build_placeholder, items)
            test_keys = [(placeholder.comparable_name, placeholder.spec) for placeholder in placeholders]
            if self.is_worker:
                self.config.workeroutput.setdefault(_DESELECTED_KEY, []).extend(test_keys)  # type: ignore[attr-defined]
            else:
                self.run_verdict.deselected_tests.update(test_keys)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        test_keys = getattr(node, "workeroutput", {}).get(_DESELECTED_KEY)
        if test_keys:
            self.run_verdict.deselected_tests.update(test_keys)

    def pytest_report_collectionfinish(self, items: list[pytest.Item]) -> list[str]:
        plugin_items = [item for item in items if item.get_closest_marker(MARKER)]
        if not plugin_items or self.config.get_verbosity() < 0:
            return []
        from .header import format_header_from_items

        return format_header_from_items(self.config, plugin_items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if _MODEL_LOADER_MODULE in sys.modules:  # Loading a model may already run its code.
            self._install_exit_guard()
        running_item = item.stash[_RUNNING_ITEM] = RunningItem(item, on_bench_use=self._install_exit_guard)
        self._running_item = running_item
        try:
            with record_benches(running_item):
                return (yield)
        finally:
            del item.stash[_RUNNING_ITEM]
            self._running_item = None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        running_item = self._running_item
        if running_item is None or fixturedef.scope == "function":
            return (yield)
        running_item.shared_fixture_depth += 1
        try:
            return (yield)
        finally:
            running_item.shared_fixture_depth -= 1

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        if item.get_closest_marker(MARKER) and getattr(getattr(item, "obj", None), "is_hypothesis_test", False):
            adjust_hypothesis_settings(item.obj)  # type: ignore[attr-defined]
        try:
            yield
        except Exception:
            if bench_results := _get_bench_results(item):
                bench_results.record_test_failure()
            raise
        if bench_results := _get_bench_results(item):
            bench_results.assert_test_completeness()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        convert_nested_skip_to_error(call)
        bench_results = _get_bench_results(item)
        if not (self._is_collection_extended or bench_results or item.get_closest_marker(MARKER)):
            return (yield)
        from .item_verdicts import VERDICTS, attach_verdicts

        hide_plugin_frames(item, call)
        report = yield
        if bench_results and call.when == "call":
            item.stash[VERDICTS] = bench_results.build_verdicts()
        if bench_results and call.when != "setup":  # A plugin may run the test again.
            item.stash[_RUNNING_ITEM].bench_results = None
        attach_verdicts(item, call, report)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self.is_worker and (self._is_active or hasattr(report, MARKER)):
            self.run_verdict.add_report(report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        is_first_worker = not self._collected_node_ids
        self._collected_node_ids = list(ids)
        terminal = self.config.pluginmanager.get_plugin("terminalreporter")
        has_specs = self.options.is_verdict_requested or any(".toml::" in node_id for node_id in ids)
        if is_first_worker and has_specs and terminal and self.config.get_verbosity() >= 0:
            from .header import format_header_from_node_ids

            for line in format_header_from_node_ids(self.config, ids):
                terminal.write_line(line)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._collected_node_ids = [item.nodeid for item in session.items]
        plugin_items = [item for item in session.items if item.get_closest_marker(MARKER)]
        if plugin_items and not self.is_worker:
            from .item_verdicts import build_placeholder

            self.run_verdict.add_placeholders(map(build_placeholder, plugin_items))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # First, so that a failure found here still reaches JUnit and the terminal.
        is_listing_only = any(self.config.getoption(flag, False) for flag in ("collectonly", "showfixtures"))
        if self._is_active and not self.is_worker and not is_listing_only:
            self.run_verdict.finish_run(session, self._collected_node_ids)
            if sys.__stdout__:  # Otherwise one unencodable character makes pytest escape a failure's newlines too.
                sys.__stdout__.reconfigure(errors="backslashreplace")
        if self._exit_guard and session.exitstatus == pytest.ExitCode.OK:
            self._exit_guard.remove_handlers()  # A conftest may skip a slow shutdown with os._exit(exitstatus).

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_afterwards(self, session: pytest.Session) -> Generator[None]:
        yield
        if "run_verdict" in vars(self):
            self.run_verdict.sync_reports_with_exit_status(session)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._is_active and not self.is_worker:
            self.run_verdict.print_summary(terminalreporter)
