"""Arguments that several subcommands take."""

import tomllib
from argparse import ArgumentParser, Namespace
from typing import Any

from .._loading.ranges import parse_range
from .._types.errors import SensorRobustError
from .._types.perturbation import Perturbation

PERTURBATION_HELP = "such as site_blocking=0.1, or 'additive_drift={levels=0.1, shape=\"ramp\"}'; repeatable"


def add_shared_options(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the output file, regardless of its content")
    parser.add_argument("--seed", type=int, help="seeds the noise, and any training (default: a spec's own, or 0)")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a key of [sensor], such as pre_exposed=true"
    )


def parse_sensor_options(arguments: Namespace) -> dict[str, Any]:
    """Return the keys of `[sensor]` from `--seed` and `--set`."""
    options: dict[str, Any] = {}
    if arguments.seed is not None:
        options["seed"] = arguments.seed
    return options | dict(map(_parse_assignment, arguments.set))


def _parse_assignment(text: str) -> tuple[str, Any]:
    key, separator, value = text.partition("=")
    if not separator:
        raise SensorRobustError(f"{text!r} has no value. Write it as NAME=VALUE.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value  # An unquoted string, as in scenario=beer.


def parse_perturbation(text: str) -> Perturbation:
    """Parse an entry of `perturb` that has a single level."""
    level_range = parse_range(*_parse_assignment(text))
    if level_range.low != level_range.high:
        raise SensorRobustError(f"{text!r} is a range. Specify exactly one level.")
    if level_range.timed:
        raise SensorRobustError(f"`timed` is for generated examples, got {text!r}. Set `start` and `end`.")
    if level_range.fixed is not None:
        return level_range.build_perturbation(level_range.fixed)
    return level_range.build_perturbation(level_range.low)
