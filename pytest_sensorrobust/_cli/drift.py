"""`sensorrobust drift`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .._analyses.units.description import describe_unit_variation
from .._analyses.units.temporal_drift import measure_temporal_drift
from .._analyses.units.unit_shifts import measure_unit_shifts
from .._loading.sensors import load_sensor
from .._reports.output_files import Outputs
from .._types.errors import SensorRobustError
from .._types.extensions import Command
from .._types.formatting import escape_control_characters
from .arguments import add_shared_options, parse_sensor_options
from .drift_checks import format_suggested_checks
from .drift_text import format_time_shifts, format_unit_shifts, wrap_paragraph


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("spec", type=Path, help="a spec, whose [sensor] is measured")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="plot the measured levels, as .png, .svg or .pdf")
    add_shared_options(parser)


def _run_command(arguments: Namespace) -> None:
    if arguments.spec.suffix.lower() != ".toml":
        raise SensorRobustError(f"{arguments.spec} is not a spec. Write one for it with `sensorrobust init`.")
    sensor = load_sensor(arguments.spec, **parse_sensor_options(arguments))
    outputs = Outputs([arguments.spec, *sensor.files], force=arguments.force)
    if arguments.plot:
        outputs.reserve_plot_path(arguments.plot)

    signals = sensor.read({})
    time_shifts = measure_temporal_drift(sensor)
    unit_shifts = None
    lines: list[str] = []
    if sensor.truth.units:
        try:
            unit_shifts = measure_unit_shifts(sensor)
            lines += [*format_unit_shifts(unit_shifts, signals, sensor.truth), ""]
            for sentence in describe_unit_variation(sensor):
                lines += wrap_paragraph(sentence)
        except SensorRobustError as error:
            if time_shifts is None:
                raise
            lines += [f"Between units: not measured. {error}", ""]
    if time_shifts is None and unit_shifts is None:
        raise SensorRobustError(
            f"{sensor.name} has too few rows to compare earlier and later periods. Use a longer recording with "
            "targets throughout, or set `unit_id` if it contains several devices."
        )
    if time_shifts is None:
        lines.append("Over time: not measured; there are too few rows.")
    else:
        lines += format_time_shifts(time_shifts, signals, sensor.truth)
    lines += ["", *format_suggested_checks(unit_shifts, time_shifts, signals, sensor.truth)]
    for line in lines:
        print(escape_control_characters(line))
    if arguments.plot:
        from .drift_plot import plot_drift

        outputs.write_plot(arguments.plot, plot_drift(unit_shifts, time_shifts, signals.channels))


COMMAND = Command(
    name="drift",
    summary="Measure how a recording's channels differ between units and drift over time",
    add_arguments=_add_arguments,
    run=_run_command,
)
