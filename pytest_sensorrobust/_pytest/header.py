"""The terminal header: the model, scalers, sensor, spec and seed of a run."""

from collections.abc import Iterable
from contextlib import suppress

import pytest

from .._bench.spec import Spec
from .._loading.models import format_model_name
from .._loading.sensors import DEFAULT_KIND
from .._types.errors import SensorRobustError
from .._types.formatting import escape_control_characters
from .collection import iter_item_specs
from .options import BUILTIN, OptionValue
from .resources.run import RunContext, get_run_context
from .resources.specs import get_spec_path


def format_header_from_items(config: pytest.Config, items: list[pytest.Item]) -> list[str]:
    """Return one line for each spec and model of `items`, without loading a model or a sensor."""
    run = get_run_context(config)
    return _format_lines(run, iter_item_specs(run, items))


def format_header_from_node_ids(config: pytest.Config, node_ids: Iterable[str]) -> list[str]:
    """Return the header on the pytest-xdist controller, which has only node ids. Unreadable specs are omitted."""
    run = get_run_context(config)
    specs = []
    for file_name in dict.fromkeys(node_id.partition("::")[0] for node_id in node_ids):
        if file_name == BUILTIN or file_name.endswith(".toml"):
            with suppress(SensorRobustError):
                specs.append(run.specs.get_spec(get_spec_path(OptionValue(file_name, config.rootpath))))
    return _format_lines(run, specs)


def _format_lines(run: RunContext, specs: Iterable[Spec | None]) -> list[str]:
    specs_by_path = {spec and spec.path: spec for spec in specs}
    lines = []
    for spec in specs_by_path.values():
        for model_name in run.options.models or [None]:
            lines.append(_format_line(run, spec, model_name))
    return lines


def _format_line(run: RunContext, spec: Spec | None, model_name: str | None) -> str:
    fields = {"model": run.models.format_label(spec, model_name) or "from the sensor_model fixture"}
    with suppress(SensorRobustError):
        model_keys = run.models.build_model_keys(spec, model_name).values
        fields |= {
            key: format_model_name(model_keys[key]) for key in ("input_scaler", "target_scaler") if key in model_keys
        }
    if spec is None:
        fields["sensor"] = f"{DEFAULT_KIND}, or the sensor_source fixture"
        fields["seed"] = str(run.options.seed)
    else:
        data_source = spec.sensor.get("path") or spec.sensor.get("data") or ""
        fields["sensor"] = f"{spec.sensor.get('kind', DEFAULT_KIND)} {data_source}".strip()
        fields["spec"] = run.specs.format_label(spec.path)
        fields["seed"] = str(spec.sensor.get("seed", run.options.seed))
    text = "; ".join(f"{key} {value}" for key, value in fields.items())
    return escape_control_characters(f"sensorrobust: {text}")
