"""A twin: the adsorption model, fitted to a recording of the user's own sensor."""

from argparse import ArgumentParser
from pathlib import Path

from pytest_sensorrobust.plugin_api import Command, Extension, SensorKind, deferred, hookimpl


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("spec", type=Path, help="a spec whose [sensor] is the recording, with one gas as its target")
    parser.add_argument("-o", "--output", type=Path, help="the twin file to write; without it, only report the fit")
    parser.add_argument("--plot", type=Path, metavar="PATH", help="plot the fit, as PNG, SVG or PDF")
    parser.add_argument(
        "--force", action="store_true", help="replace the twin file and the plot, regardless of content"
    )
    parser.add_argument(
        "--min-r2", type=float, default=0.8, help="the held-out R² that each channel must reach (default: %(default)s)"
    )


@hookimpl
def sensorrobust_extensions() -> list[Extension]:
    return [
        SensorKind(
            name="twin",
            summary="A simulator that `sensorrobust fit` has fitted to your recording",
            load=deferred("sensorrobust_graphene.twin.sensor:load_twin"),
        ),
        Command(
            name="fit",
            summary="Fit a twin to a spec's recording",
            add_arguments=_add_arguments,
            run=deferred("sensorrobust_graphene.twin.command:run_fit_command"),
        ),
    ]
