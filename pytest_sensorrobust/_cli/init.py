"""`sensorrobust init`"""

import os
import tomllib
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

import tomli_w

from .._bench.spec import BUILTIN_SPEC
from .._loading.registry import find_sensor_kind, get_registry
from .._loading.sensors import DEFAULT_KIND, build_sensor, load_sensor
from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.extensions import Command, SensorKind
from .default_checks import format_default_checks

_MODEL_TEMPLATE = """\
# A gate for a gas-sensor model. Run it with: pytest

[model]
{path}
# window = 25                     # rows per prediction; omit for single rows
# factory = "models:build"        # builds the network, if the file holds weights only
# factory_args = {{ units = 50 }}
# input_scaler = "inputs.joblib"
# target_scaler = "target.joblib"
# trust = true                    # for joblib, pickle and other files that can run code

"""


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default=DEFAULT_KIND, help="a recording, or a kind of sensor")
    parser.add_argument("--model", type=Path, help="the model file")
    parser.add_argument("-o", "--output", type=Path, help="the spec to write (default: NAME.sensor.toml)")


def _run_command(arguments: Namespace) -> None:
    source = Path(arguments.source)
    output: Path = arguments.output or Path(f"{source.stem}.sensor.toml")
    if output.exists():
        raise SensorRobustError(f"{output} exists. Remove it, or name another file with -o.")
    path_line = '# path = "model.pt"               # or pass --sensor-model'
    if arguments.model:
        relative_path = Path(os.path.relpath(arguments.model, output.parent))
        path_line = tomli_w.dumps({"path": relative_path.as_posix()}).strip()
    spec_text = _MODEL_TEMPLATE.format(path=path_line) + _format_sensor_and_checks(source, output.absolute().parent)
    output.write_text(spec_text, encoding="utf-8")
    print(f"wrote {output}; read it, set its limits, then run pytest")
    if not output.name.endswith(".sensor.toml"):
        print("pytest collects only *.sensor.toml by itself; pass this one with --sensor-spec")


def _format_sensor_and_checks(source: Path, spec_directory: Path) -> str:
    kinds = get_registry().get_extensions(SensorKind)
    if str(source) == DEFAULT_KIND:
        return "[sensor]" + BUILTIN_SPEC.read_text(encoding="utf-8").partition("[sensor]")[2]
    if str(source) in kinds:
        return f'[sensor]\nkind = "{source}"\n{format_default_checks(load_sensor(source.name).truth.task)}'
    if not source.is_file():
        raise build_unknown_name_error("file or kind of sensor", str(source), kinds)
    sensor_kind = find_sensor_kind(source, "draft_keys")
    assert sensor_kind.draft_keys is not None
    sensor_toml = f'kind = "{sensor_kind.name}"\n{sensor_kind.draft_keys(source.absolute(), spec_directory).rstrip()}\n'
    table = tomllib.loads(sensor_toml)
    sensor = None
    with suppress(SensorRobustError):  # The generated keys may be incomplete until the user edits them.
        sensor = build_sensor(table, spec_directory)
    return f"[sensor]\n{sensor_toml}{format_default_checks(table.get('task', 'regression'), sensor)}"


COMMAND = Command(
    name="init",
    summary="Write a commented spec for a recording or a sensor",
    add_arguments=_add_arguments,
    run=_run_command,
)
