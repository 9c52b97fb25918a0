"""The command-line options, and their ini keys."""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from .._types.errors import build_unknown_name_error
from .private_api import get_raw_ini_values

MARKER = "sensorrobust"
LOCAL_WORKER_COUNT_KEY = "sensorrobust_workers_on_machine"
SPEC_SUFFIX = ".sensor.toml"
BUILTIN = "builtin"
FIRST_RELEASE_OPTION = "--sensor-first-release"
TRUST_OPTION = "--sensor-trust-model"

_REPORT_FORMATS = ("json", "html", "markdown")
# The metavar and the help text of each option. An option without a metavar is a flag.
_OPTIONS = {
    "model": ("X", "a model file, module:name, or a .toml file with a [model] table; repeat it to check several"),
    "model-factory": ("MODULE:NAME", "builds the network for a file that holds weights only"),
    "model-window": ("N", "rows per prediction, if neither the model file nor a spec sets it"),
    "trust-model": (None, "allow model and scaler files that can run code when loaded"),
    "spec": ("PATH", "add a spec file; 'builtin' names the built-in one; repeatable"),
    "seed": ("N", "seeds noise, searches and fuzz (default 0)"),
    "device": ("NAME", "the torch device (default cpu)"),
    "json": ("PATH", "write a JSON report"),
    "html": ("PATH", "write a self-contained HTML report"),
    "markdown": ("PATH", "write a summary for a pull-request comment"),
    "compare": ("X", "the released model or its JSON report, for <metric>_regression limits; repeat it to name both"),
}
_REPEATABLE_OPTIONS = ("model", "spec")
_CONFIG_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


class OptionValue(NamedTuple):
    """The text of an option, and the directory from which it is resolved."""

    text: str
    base_directory: Path

    @property
    def path(self) -> Path:
        return self.base_directory / Path(self.text).expanduser()


class Options(NamedTuple):
    """The parsed options of a run."""

    models: dict[str, OptionValue]
    """The `--sensor-model` values, by the name that reports show."""
    model_factory: OptionValue | None
    model_window: int | None
    trust_model: bool
    specs: list[OptionValue]
    binding_spec: OptionValue | None
    """The spec that binds the fixtures: the only one on the command line, or else the only one in the ini file."""
    seed: int
    device: str
    report_paths: dict[str, Path]
    """By report format."""
    reference_report_path: Path | None
    reference_model: OptionValue | None
    requires_all_reference_checks: bool
    """Whether each check of the reference report must run. False for the ini key alone, to allow partial local runs."""
    first_release_path: Path | None
    """The output path of the first reference report. If it is set, `reference_report_path` is None."""

    @property
    def is_verdict_requested(self) -> bool:
        has_reference = self.reference_report_path or self.reference_model or self.first_release_path
        return bool(self.models or self.specs or self.report_paths or has_reference)


OPTIONS = pytest.StashKey[Options]()


def _get_ini_key(name: str) -> str:
    return f"sensor_{name.replace('-', '_')}"


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("sensorrobust", "gate for gas-sensor models")
    for name, (metavar, description) in _OPTIONS.items():
        if metavar is None:
            group.addoption(f"--sensor-{name}", action="store_true", help=description)
            parser.addini(_get_ini_key(name), description, type="bool", default=False)
        else:
            group.addoption(f"--sensor-{name}", action="append", metavar=metavar, help=description)
            ini_type: Any = "linelist" if name in (*_REPEATABLE_OPTIONS, "compare") else None
            parser.addini(_get_ini_key(name), description, type=ini_type, default=None)
    description = "write the first report for --sensor-compare, and skip <metric>_regression limits"
    group.addoption(FIRST_RELEASE_OPTION, action="store_true", help=description)


def _get_ini_values(config: pytest.Config, name: str) -> list[OptionValue]:
    try:
        ini_value = config.getini(_get_ini_key(name))
    except TypeError, pytest.UsageError:  # A number or a single string in a native TOML table.
        ini_value = get_raw_ini_values(config)[_get_ini_key(name)]
    if ini_value is None:
        return []
    raw_values = [ini_value]
    if isinstance(ini_value, list):
        raw_values = ini_value or [""]  # An empty list is rejected later, like an empty string.
    base_directory = config.invocation_params.dir
    if config.inipath:
        base_directory = config.inipath.parent
    return [OptionValue(str(raw_value), base_directory) for raw_value in raw_values]


def get_option_values(config: pytest.Config, arguments: Namespace, name: str) -> list[OptionValue]:
    """Return the values of `--sensor-{name}`. The command line replaces ini values, but extends some."""
    texts = getattr(arguments, _get_ini_key(name), None) or []
    command_line_values = [OptionValue(text, config.invocation_params.dir) for text in texts]
    ini_values = _get_ini_values(config, name)
    if name in ("spec", "compare"):
        return [*ini_values, *command_line_values]
    values = command_line_values or ini_values
    if name in _REPEATABLE_OPTIONS:
        return values
    return values[-1:]


def get_report_paths(config: pytest.Config, arguments: Namespace) -> dict[str, Path]:
    """Return the output paths by report format. A run that executes no tests has none."""
    if any(getattr(arguments, flag, False) for flag in ("collectonly", "help", "version", "showfixtures")):
        return {}
    return {
        report_format: value.path
        for report_format in _REPORT_FORMATS
        for value in get_option_values(config, arguments, report_format)
        if value.text.strip()
    }


def get_references(config: pytest.Config, arguments: Namespace) -> tuple[OptionValue | None, OptionValue | None]:
    """Return the last report and the last model that `--sensor-compare` and its ini key name."""
    report = model = None
    for value in get_option_values(config, arguments, "compare"):
        if is_report(value.path):
            report = value
        else:
            model = value
    return report, model


def is_report(path: Path) -> bool:
    """A .json file is a report, even if it is missing or damaged, unless it is a model such as XGBoost's."""
    from .._reports.output_files import is_json_report

    if is_json_report(path):
        return True
    if path.suffix.lower() != ".json":
        return False
    from .._loading.model_files import find_model_formats

    return not (path.is_file() and any(model_format.recognises(path) for model_format in find_model_formats(path)))


def get_first_release_path(config: pytest.Config, arguments: Namespace) -> Path | None:
    if not getattr(arguments, "sensor_first_release", False):
        return None
    report, _ = get_references(config, arguments)
    candidates = [report] if report else get_option_values(config, arguments, "json")
    return candidates[0].path if candidates else None


def _parse_integer(value: OptionValue | None, name: str, minimum: int) -> int | None:
    if value is None:
        return None
    if not (value.text.isdecimal() and minimum <= int(value.text) < 2**63):
        raise pytest.UsageError(f"--sensor-{name} must be an integer from {minimum} to 2**63 - 1, got {value.text!r}.")
    return int(value.text)


def read_options(config: pytest.Config, arguments: Namespace) -> Options:
    """Read each option from the command line, or else from the ini file."""
    values_by_name = {
        name: get_option_values(config, arguments, name) for name, (metavar, _) in _OPTIONS.items() if metavar
    }
    for name, values in values_by_name.items():
        if any(not value.text.strip() for value in values):
            raise pytest.UsageError(
                f"--sensor-{name} is empty. Pass a value; if it comes from an environment variable, set that variable."
            )
    last_values = {name: values[-1] for name, values in values_by_name.items() if values}
    report_paths = get_report_paths(config, arguments)
    first_release_path = get_first_release_path(config, arguments)
    if arguments.sensor_first_release:
        _validate_first_release(config, first_release_path, len(values_by_name["model"]))

    binding_spec = None
    if len(getattr(arguments, "sensor_spec", None) or values_by_name["spec"]) == 1:
        binding_spec = last_values["spec"]
    reference_report, reference_model = get_references(config, arguments)
    if first_release_path:
        reference_report = None
    _validate_one_reference_model(config, arguments)
    return Options(
        models={_format_model_label(model, values_by_name["model"]): model for model in values_by_name["model"]},
        model_factory=last_values.get("model-factory"),
        model_window=_parse_integer(last_values.get("model-window"), "model-window", minimum=1),
        trust_model=bool(getattr(arguments, "sensor_trust_model", False) or config.getini("sensor_trust_model")),
        specs=values_by_name["spec"],
        binding_spec=binding_spec,
        seed=_parse_integer(last_values.get("seed"), "seed", minimum=0) or 0,
        device=last_values["device"].text if "device" in last_values else "cpu",
        report_paths=report_paths,
        reference_report_path=reference_report.path if reference_report else None,
        reference_model=reference_model,
        requires_all_reference_checks=bool(report_paths or getattr(arguments, "sensor_compare", None)),
        first_release_path=first_release_path,
    )


def _validate_one_reference_model(config: pytest.Config, arguments: Namespace) -> None:
    """A repeated `--sensor-model` adds a model, so a user would expect both to be compared with."""
    values = [OptionValue(text, config.invocation_params.dir) for text in arguments.sensor_compare or ()]
    model_names = list(dict.fromkeys(value.text for value in values if not is_report(value.path)))
    if len(model_names) > 1:
        raise pytest.UsageError(f"--sensor-compare takes one model, got {', '.join(model_names)}. Run once for each.")


def _validate_first_release(config: pytest.Config, path: Path | None, model_count: int) -> None:
    if FIRST_RELEASE_OPTION not in config.invocation_params.args and not hasattr(config, "workerinput"):
        raise pytest.UsageError(
            f"{FIRST_RELEASE_OPTION} skips regression limits, so it must be passed on the command line. "
            "Remove it from addopts."
        )
    if path is None:
        raise pytest.UsageError(
            f"{FIRST_RELEASE_OPTION} requires an output path. Set sensor_compare = released.json in the ini file."
        )
    if model_count > 1:
        raise pytest.UsageError(
            f"{FIRST_RELEASE_OPTION} requires at most one model, got {model_count} values of --sensor-model. "
            "Pass only the model to release."
        )


def _format_relative_path(value: OptionValue) -> str:
    return Path(os.path.relpath(value.path, value.base_directory)).as_posix()


def _format_model_label(model: OptionValue, all_models: Sequence[OptionValue]) -> str:
    """Return the file name for an absolute path whose file name is unique, and the relative path otherwise."""
    paths_with_same_name = {_format_relative_path(other) for other in all_models if other.path.name == model.path.name}
    if Path(model.text).is_absolute() and len(paths_with_same_name) == 1:
        return model.path.name
    return _format_relative_path(model)


def validate_ini_keys(config: pytest.Config) -> None:
    """Reject a misspelt key. pytest only warns of it, and the run would continue without its spec or model."""
    valid_keys = [_get_ini_key(name) for name in _OPTIONS]
    for key in get_raw_ini_values(config):
        if key == "sensor_first_release":
            raise pytest.UsageError(
                f"{key} is not an ini key. Remove it, and pass {FIRST_RELEASE_OPTION} once on the command line."
            )
        if key.lower().startswith(("sensor_", "sensor-")) and key not in valid_keys:
            try:
                config.getini(key)  # Succeeds if another plugin defines the key.
            except ValueError:
                raise pytest.UsageError(str(build_unknown_name_error("ini key", key, valid_keys))) from None


def validate_space_separated_paths(config: pytest.Config, arguments: Sequence[str]) -> None:
    """Reject `--sensor-model PATH` and the like where the path may change the rootdir.

    pytest selects its ini file before it knows the plugin's options, so it parses PATH as a test path.
    """
    known_arguments = config.known_args_namespace
    invocation_directory = config.invocation_params.dir
    if known_arguments.inifilename:
        return
    value_options = {f"--sensor-{name}" for name, (metavar, _) in _OPTIONS.items() if metavar}
    for option, value in zip(arguments, arguments[1:], strict=False):  # noqa: RUF007
        if option not in value_options or not (invocation_directory / value).exists():
            continue
        if _may_change_rootdir(invocation_directory, [value, *known_arguments.file_or_dir]):
            raise pytest.UsageError(
                f"Write {option}={value}, with '='. After a space, pytest parses the value as a test path, and may "
                "ignore this project's ini settings."
            )


def _may_change_rootdir(invocation_directory: Path, test_paths: Sequence[str]) -> bool:
    """Return whether a path is outside `invocation_directory`, or has an ini file between itself and that directory."""
    paths = [Path(os.path.normpath(invocation_directory / text.partition("::")[0])) for text in test_paths]
    if not all(path.is_relative_to(invocation_directory) for path in paths):
        return True
    subdirectories = [
        directory for path in paths for directory in (path, *path.parents) if invocation_directory in directory.parents
    ]
    return any((directory / name).is_file() for directory in subdirectories for name in _CONFIG_FILES)
