"""`sensorrobust simulate`"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .._bench.datasets import simulate
from .._loading.sensors import DEFAULT_KIND, load_sensor
from .._reports.output_files import Outputs
from .._types.extensions import Command
from .arguments import PERTURBATION_HELP, add_shared_options, parse_perturbation, parse_sensor_options


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sensor", nargs="?", default=DEFAULT_KIND, help="a kind of sensor, or a spec (default graphene)"
    )
    parser.add_argument("-o", "--output", type=Path, help="the CSV file to write (default: standard output)")
    parser.add_argument("--split", help="which part of a simulator's data, such as train or test")
    parser.add_argument("--perturb", action="append", default=[], metavar="OPERATOR=LEVEL", help=PERTURBATION_HELP)
    add_shared_options(parser)


def _run_command(arguments: Namespace) -> None:
    import pyarrow as pa
    from pyarrow import csv

    options = parse_sensor_options(arguments)
    if arguments.split:
        options["split"] = arguments.split
    sensor = load_sensor(arguments.sensor, **options)
    frame = simulate(sensor, *map(parse_perturbation, arguments.perturb)).rename(columns=_escape_formula)
    for name in frame.select_dtypes(exclude=["number", "datetime"]):
        frame[name] = frame[name].map({label: _escape_formula(label) for label in frame[name].unique()})
    table = pa.Table.from_pandas(frame, preserve_index=False)
    if arguments.output is None:
        csv.write_csv(table, sys.stdout.buffer)
        return
    outputs = Outputs([Path(arguments.sensor), *sensor.files], force=arguments.force)
    outputs.reserve_path(arguments.output)  # No signature: a real recording can have the same header.
    outputs.write_file(arguments.output, lambda temporary_path: csv.write_csv(table, str(temporary_path)))


def _escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    is_number = text[1:].replace(".", "", 1).isdecimal()
    if text.startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number:
        return f"'{text}"
    return text


COMMAND = Command(
    name="simulate",
    summary="Write a sensor's signals, features and targets as CSV, perturbed or not",
    add_arguments=_add_arguments,
    run=_run_command,
)
