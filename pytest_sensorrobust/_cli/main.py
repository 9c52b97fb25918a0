"""The entry point of the `sensorrobust` command."""

import argparse
import sys
from collections.abc import Sequence

from .._loading.registry import get_registry
from .._types.errors import SensorRobustError
from .._types.extensions import Command
from . import drift, init, inspect, list_extensions, simulate, train


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one subcommand, and return the exit status."""
    # A pipe on Windows has a legacy encoding before Python 3.15, and the TOML that `drift` prints must be UTF-8.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    parser = argparse.ArgumentParser(
        prog="sensorrobust", description="Tools around the gate. Run the gate with pytest."
    )
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    try:
        builtin_commands = [module.COMMAND for module in (init, list_extensions, inspect, drift, simulate, train)]
        for command in (*builtin_commands, *get_registry().get_extensions(Command).values()):
            subparser = subcommands.add_parser(command.name, help=command.summary, description=command.summary)
            command.add_arguments(subparser)
            subparser.set_defaults(run_command=command.run)
        parsed_arguments = parser.parse_args(arguments)
        parsed_arguments.run_command(parsed_arguments)
    except BrokenPipeError:  # As in `sensorrobust simulate | head`.
        sys.stdout = None
    except (SensorRobustError, OSError) as error:
        print(f"sensorrobust: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
