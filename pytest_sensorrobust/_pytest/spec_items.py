"""Spec files as pytest collectors, with one item for each check and model."""

import os
import re
import shlex
import zlib
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import pytest

from .._analyses.field_score import compute_ranking_score
from .._bench.check_definitions import describe_check
from .._bench.check_runner import ExampleError, run_check
from .._bench.spec import BUILTIN_SPEC, Check, Spec
from .._types.errors import GateFailure, SensorRobustError
from .._types.formatting import format_failure
from .._types.verdict import Verdict
from .import_hook import skip_assertion_rewriting
from .item_verdicts import PLACEHOLDER, USES_RUN_BENCH, VERDICTS, build_placeholder, build_run_options
from .options import BUILTIN, MARKER, OPTIONS, SPEC_SUFFIX, OptionValue
from .resources.run import get_run_context
from .resources.specs import get_spec_key
from .tracebacks import format_error


class SpecFile(pytest.File):
    """Collects the checks of a spec, except those whose (spec key, item name) is in `collected_checks`."""

    def __init__(self, *, collected_checks: Container[tuple[Path, str]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._collected_checks = collected_checks

    @classmethod
    def from_spec_path(
        cls, path: Path, parent: pytest.Collector, collected_checks: Container[tuple[Path, str]] = ()
    ) -> Self:
        # pytest would give a file outside the rootdir an empty node id.
        node_id = get_run_context(parent.config).specs.format_label(path)
        return cls.from_parent(parent, path=path, collected_checks=collected_checks, nodeid=node_id)

    def collect(self) -> Iterator[pytest.Item]:
        run = get_run_context(self.config)
        try:
            spec = run.specs.get_spec(self.path)
        except SensorRobustError as error:
            raise self.CollectError(str(error)) from None
        model_names: list[str | None] = [None]
        if len(run.options.models) > 1:
            model_names = list(run.options.models)
        for model_name in model_names:
            for check in spec.checks:
                item_name = check.name
                if model_name is not None:
                    item_name = f"{check.name}[{model_name}]"
                if (get_spec_key(self.path), item_name) not in self._collected_checks:
                    yield CheckItem.from_parent(self, name=item_name, spec=spec, check=check, model_name=model_name)


class _NoTracebackItem(pytest.Item):
    """An item whose failure is a message, not a traceback."""

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, GateFailure | SensorRobustError) and not self.config.getoption("fulltrace"):
            return format_error(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        # The heading of a failure. Without the brackets, pytest would show its dots as "::".
        return self.path, 0, f"[{self.nodeid}]"


class CheckItem(_NoTracebackItem):
    """One check on one model."""

    def __init__(self, *, spec: Spec, check: Check, model_name: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec
        self.check = check
        self.model_name = model_name
        self.add_marker(MARKER)
        run = get_run_context(self.config)
        self.stash[PLACEHOLDER] = Verdict(
            name=check.name,
            id=self.nodeid,
            comparable_name=check.name,
            model=run.models.format_label(spec, model_name),
            spec=run.specs.format_label(spec.path),
            definition=describe_check(check),  # So that a check that raises or never runs has it too.
        )
        if self.config.getoption("keyword") == self._keyword:  # It must not match any other -k expression.
            self.extra_keyword_matches.add(self._keyword)

    @property
    def _spec_argument(self) -> str:
        if self.spec.path == BUILTIN_SPEC:
            return BUILTIN
        return os.path.relpath(self.spec.path, self.config.invocation_params.dir)

    @property
    def _keyword(self) -> str:
        """A -k keyword that selects only this check, whatever characters its name contains."""
        return f"check_{zlib.crc32(ascii((self._spec_argument, self.check.name)).encode()):08x}"

    def runtest(self) -> None:
        run = get_run_context(self.config)
        evaluator = run.get_evaluator(run.models.get_model(self.spec, self.model_name), run.get_spec_sensor(self.spec))
        options = build_run_options(self, self.stash[PLACEHOLDER])
        if options.stores_definition:
            self.stash[PLACEHOLDER].definition = describe_check(self.check, evaluator)
        placeholder = build_placeholder(self)
        self.stash[USES_RUN_BENCH] = True
        try:
            with skip_assertion_rewriting():
                verdict = run_check(self.check, evaluator, options, run.options.seed, placeholder)
        except ExampleError as error:
            self.stash[VERDICTS] = [error.verdict]
            raise
        if self.model_name is not None and self.check is self.spec.checks[0] and verdict.field_score is None:
            # Rank the models if possible. The ranking does not affect the verdict.
            with suppress(SensorRobustError):
                verdict.field_score = compute_ranking_score(evaluator)
        self.stash[VERDICTS] = [verdict]
        if not verdict.passed:
            raise GateFailure(f"{format_failure(verdict)}\nreplay: {self._format_replay_command()}")

    def _format_replay_command(self) -> str:
        options = self.config.stash[OPTIONS]
        if options.reference_report_path and options.requires_all_reference_checks:
            return shlex.join(["pytest", *map(str, self.config.invocation_params.args)])

        node_id = f"{self._spec_argument}::{self.check.name}"
        if re.fullmatch(rf"[\w.][\w./\\ -]*{re.escape(SPEC_SUFFIX)}::\w[\w.-]*", node_id):
            command = ["pytest", node_id]
        else:  # pytest may parse this node id incorrectly on the command line.
            command = ["pytest", f"--sensor-spec={self._spec_argument}", "-k", self._keyword]
        if options.models:
            model_name = self.model_name or next(iter(options.models))
            command.append(f"--sensor-model={self._format_path_argument(options.models[model_name])}")
        if options.model_factory:
            command.append(f"--sensor-model-factory={options.model_factory.text}")
        if options.model_window:
            command.append(f"--sensor-model-window={options.model_window}")
        if options.first_release_path:
            reference_path = os.path.relpath(options.first_release_path, self.config.invocation_params.dir)
            command.append(f"--sensor-compare={reference_path}")
        if options.reference_model:
            command.append(f"--sensor-compare={self._format_path_argument(options.reference_model)}")
        if options.seed:
            command.append(f"--sensor-seed={options.seed}")
        if options.device != "cpu":
            command.append(f"--sensor-device={options.device}")
        if options.trust_model:
            command.append("--sensor-trust-model")
        return shlex.join(command)

    def _format_path_argument(self, value: OptionValue) -> str:
        """Return the text of `value`, made relative to the invocation directory if it names a file."""
        invocation_directory = self.config.invocation_params.dir
        if value.base_directory != invocation_directory and value.path.exists():
            return os.path.relpath(value.path, invocation_directory)
        return value.text


class ErrorItem(_NoTracebackItem):
    """An item that always fails, to report an error that was found during collection."""

    def __init__(self, *, error_message: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.error_message = error_message

    def runtest(self) -> None:
        raise SensorRobustError(self.error_message)
