"""Put a test item's verdicts on pytest's report, where pytest-xdist carries them to the controller."""

import copy
from contextlib import suppress

import msgspec
import pytest

from .._types.errors import GateFailure, SensorRobustError
from .._types.formatting import format_constant_comparison, format_limit_key, format_location
from .._types.verdict import Verdict
from .._verdict.run_options import Progress, RunOptions
from .options import MARKER
from .progress import ProgressLine
from .resources.run import get_run_context
from .run_verdict import EVALUATED_MODELS_ATTRIBUTE, USES_RUN_BENCH_ATTRIBUTE

_EXCEPTIONS_WITHOUT_TYPE_PREFIX = (GateFailure, SensorRobustError, pytest.fail.Exception, pytest.skip.Exception)

PLACEHOLDER = pytest.StashKey[Verdict]()
"""The placeholder verdict of an item that is not a Python test."""
VERDICTS = pytest.StashKey[list[Verdict]]()
"""The verdicts of an item that has run: one for a check, and one for each bench of a Python test."""
USES_RUN_BENCH = pytest.StashKey[bool]()
"""Whether the item evaluates the run's model on the run's sensor, as a check and `sensor_bench` do."""


def build_run_options(item: pytest.Item, placeholder: Verdict) -> RunOptions:
    run = get_run_context(item.config)
    reference_model = run.options.reference_model
    return RunOptions(
        compute_all_metrics=bool(run.options.report_paths or run.options.first_release_path),
        include_figures="html" in run.options.report_paths,
        reference_report=run.reference_report,
        load_reference_model=run.models.get_reference_model if reference_model else None,
        are_reference_keys_inherited=bool(reference_model and reference_model.path.suffix.lower() != ".toml"),
        check_name=placeholder.comparable_name,
        spec_name=placeholder.spec,
        is_first_release=run.options.first_release_path is not None,
        progress=ProgressLine.find_on_terminal(item.config) or Progress(),
    )


def build_placeholder(item: pytest.Item) -> Verdict:
    """Return a verdict with what is known of `item` before it runs."""
    if PLACEHOLDER in item.stash:
        return copy.copy(item.stash[PLACEHOLDER])
    run = get_run_context(item.config)
    comparable_name = item.nodeid
    model_name = getattr(getattr(item, "callspec", None), "params", {}).get("_sensor_model_name")
    if model_name is not None:
        base_id, _, parameter_ids = item.nodeid.partition("[")
        other_ids = f"-{parameter_ids[:-1]}-".replace(f"-{model_name}-", "-", 1)[1:-1]
        comparable_name = f"{base_id}[{other_ids}]" if other_ids else base_id
    spec = None
    with suppress(SensorRobustError):
        spec = run.specs.get_bound_spec(item)
    model = run.models.format_label(spec, model_name)
    return Verdict(name=item.nodeid, id=item.nodeid, comparable_name=comparable_name, model=model)


def attach_verdicts(item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
    """Put plain data on `report`. pytest's own outcome, in the same report, is what decides."""
    if progress := ProgressLine.find_on_terminal(item.config):
        progress.clear_line()
    if call.when != "setup":
        model_names = get_run_context(item.config).models.pop_evaluated_names()
        if VERDICTS in item.stash and all(verdict.recipe for verdict in item.stash[VERDICTS]):
            model_names = []
        if call.when == "call" and not report.skipped:
            setattr(report, EVALUATED_MODELS_ATTRIBUTE, model_names)
            setattr(report, USES_RUN_BENCH_ATTRIBUTE, USES_RUN_BENCH in item.stash)
    if call.when == "teardown":
        return
    if VERDICTS in item.stash:
        verdicts = item.stash[VERDICTS]
        del item.stash[VERDICTS]
    elif item.get_closest_marker(MARKER):
        verdicts = [build_placeholder(item)]
    else:
        return

    is_assertion = call.excinfo is None or call.excinfo.errisinstance((AssertionError, pytest.fail.Exception))
    if call.excinfo is not None:
        failed_verdicts = [verdict for verdict in verdicts if is_assertion and verdict.limits and not verdict.passed]
        (failed_verdicts or verdicts)[0].message = _format_message(call.excinfo)
    verdicts[0].status = (
        "failed" if is_assertion and call.when == "call" else "error"
    )  # If pytest finds that it failed.
    setattr(report, MARKER, msgspec.json.encode(verdicts).decode())
    for verdict in verdicts:
        for limit in verdict.limits:
            name = f"sensorrobust {format_limit_key(limit.limit, limit.target)}={limit.bound:g}"
            item.user_properties.append((name, f"{limit.value} at {format_location(limit)}"))
        for comparison in verdict.constant_comparisons:
            name = format_limit_key("sensorrobust constant", comparison.target)
            unit_of_measure = verdict.units_of_measure.get(comparison.metric)
            item.user_properties.append((name, format_constant_comparison(comparison, unit_of_measure)))
        if verdict.not_checked:
            item.user_properties.append(("sensorrobust not checked", ", ".join(verdict.not_checked)))


def _format_message(excinfo: pytest.ExceptionInfo[BaseException]) -> str:
    error = excinfo.value
    if isinstance(error, GateFailure):
        return str(error)
    text = str(error) if isinstance(error, _EXCEPTIONS_WITHOUT_TYPE_PREFIX) else excinfo.exconly(tryshort=True)
    return text.partition("\n")[0]  # The other lines are pytest's introspection, which may quote rows of data.
