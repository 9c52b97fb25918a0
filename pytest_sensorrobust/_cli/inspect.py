"""`sensorrobust inspect`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .._loading.model_files import find_model_formats
from .._loading.model_keys import ModelKeys
from .._loading.models import build_model, format_model_name
from .._loading.registry import find_sensor_kind
from .._loading.sensors import load_sensor
from .._loading.toml_file import read_toml
from .._loading.user_code import is_import_reference
from .._pipeline.perturber import read_signals
from .._pipeline.row_selection import select_rows
from .._types.errors import SensorRobustError
from .._types.extensions import Command
from .._types.formatting import escape_control_characters
from .._types.model import Model
from .._types.output_roles import OutputRoleError
from .._types.sensor import Sensor


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", help="a model, a recording, or a spec")
    parser.add_argument(
        "--factory", metavar="MODULE:NAME", help="builds the network for a file that holds weights only"
    )
    parser.add_argument("--trust", action="store_true", help="allow model files that can run code when loaded")


def _run_command(arguments: Namespace) -> None:
    for line in _describe_file(arguments):
        print(escape_control_characters(line))


def _describe_file(arguments: Namespace) -> Iterator[str]:
    path = Path(arguments.file)
    tables = read_toml(path) if path.suffix.lower() == ".toml" else {}
    model = None
    if "path" in tables.get("model", {}) or is_import_reference(arguments.file) or _is_model_file(path):
        table = {"path": arguments.file}
        if arguments.factory:
            table["factory"] = arguments.factory
        model_keys = ModelKeys().merge_table(table, Path.cwd(), "--trust", "the arguments").expand_toml_file()
        name = format_model_name(model_keys.values["path"])
        try:
            model = build_model(model_keys, name=name, trust_all=arguments.trust)
        except OutputRoleError as error:  # The user needs the order of the outputs to write `output_roles`.
            yield f"model     {name}"
            yield from (f"gives     {description}" for description in error.output_descriptions)
            raise
        yield from _describe_model(model)
    if "sensor" in tables:
        yield from _describe_sensor(load_sensor(path), model)
    elif model is None:
        describe = find_sensor_kind(path, "describe_file").describe_file
        if describe is None or path.suffix.lower() == ".toml":
            raise SensorRobustError(
                f"{path.name} defines neither a model nor a sensor. Specify a model, a recording or a spec."
            )
        yield from describe(path).splitlines()


def _is_model_file(path: Path) -> bool:
    """Check the content as well as the suffix, because a `.txt` or `.json` file may also be a recording."""
    try:
        return any(model_format.recognises(path) for model_format in find_model_formats(path))
    except OSError:
        return False


def _describe_model(model: Model) -> Iterator[str]:
    predictor = model.predictor
    unspecified = "not stated in the file"
    yield f"model     {model.name}: {predictor.kind}"
    if model.feature_names:
        yield f"features  {', '.join(model.feature_names)}"
    else:
        yield f"features  {model.feature_count or unspecified}"
    yield f"window    {model.window or f'{unspecified}: single rows, unless a spec or an option says otherwise'}"
    for label, tensors, quantisation in (
        ("takes", predictor.inputs, predictor.input_quantisation),
        ("gives", predictor.outputs, predictor.output_quantisation),
    ):
        if tensors and quantisation:
            yield f"{label}     {tensors}, quantised as {quantisation}"
        elif tensors:
            yield from (f"{label}     {line}" for line in tensors.split("\n"))
    if model.output_roles:
        yield f"roles     {', '.join(model.output_roles)}"
    classes = model.classes or predictor.classes
    if classes is not None:
        yield f"classes   {', '.join(map(str, classes))}"
    if model.abstain_label is not None:
        yield f"abstain   {model.abstain_label}"
    for role, scaler in (("input", model.input_scaler), ("target", model.target_scaler)):
        if scaler is not None:
            yield f"scaler    {type(scaler).__name__} on the {role}"
    if model.recipe:
        yield f"train     {model.recipe.name}"
    if model.original is not None:
        yield f"original  {model.original.name}: {model.original.predictor.kind}"


def _describe_sensor(sensor: Sensor, model: Model | None) -> Iterator[str]:
    signals, truth = read_signals(sensor), sensor.truth
    features = sensor.features(signals)
    timeline = truth.build_timeline(signals)
    structure = f"contiguous segments: {len(timeline.starts):,}; sequences: {len(timeline.sequence_starts):,}"
    if truth.per_exposure:
        structure = f"exposures: {len(timeline.starts):,}"
    yield f"sensor    {sensor.name}: {len(timeline.logged_rows):,} rows; {structure}"
    for name, column, span in zip(signals.channels, signals.values.T, signals.span, strict=True):
        values = column[timeline.logged_rows]
        span_note = "" if span > 0 else " (stuck)"
        yield f"channel   {name}: span {span:g}{span_note}, {np.isnan(values).sum():,} missing"
    yield f"inputs    {', '.join(features.names)}"
    yield f"target    {', '.join(truth.names) or 'none'} ({truth.task})"
    if model is None:
        rows = select_rows(sensor, signals, features.values, None, 0)
    else:
        rows = select_rows(sensor, signals, features.values, model.window, model.warmup)
    yield f"scored    {len(rows.raw_indices):,} rows"
    yield from (f"left out  {count:,} {reason}" for reason, count in rows.excluded_counts.items())


COMMAND = Command(
    name="inspect",
    summary="Show how a model, a recording or a spec is parsed",
    add_arguments=_add_arguments,
    run=_run_command,
)
