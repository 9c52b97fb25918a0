"""`sensorrobust train`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .._bench.datasets import train_model
from .._loading.registry import get_registry
from .._reports.output_files import Outputs
from .._types.extensions import Command, Trainer
from .arguments import PERTURBATION_HELP, add_shared_options, parse_perturbation, parse_sensor_options


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", choices=list(get_registry().get_extensions(Trainer)))
    parser.add_argument(
        "-o", "--output", type=Path, help="the file to write (default: the model's name, as in lstm.pt)"
    )
    parser.add_argument(
        "--augment",
        action="append",
        default=[],
        metavar="OPERATOR=LEVEL",
        help=f"add a perturbed copy of the training data, {PERTURBATION_HELP}",
    )
    add_shared_options(parser)


def _run_command(arguments: Namespace) -> None:
    from rich.console import Console
    from rich.progress import Progress

    output = arguments.output or Path(arguments.model + get_registry().get_extensions(Trainer)[arguments.model].suffix)
    # No signature: a reference model keeps its format key when a user fine-tunes it.
    Outputs(force=arguments.force).reserve_path(output)
    perturbations = list(map(parse_perturbation, arguments.augment))
    options = parse_sensor_options(arguments)
    with Progress(console=Console(stderr=True)) as progress_bar:
        task = progress_bar.add_task(f"training {arguments.model}", total=1)
        train_model(
            arguments.model,
            output,
            augment=perturbations,
            progress=lambda fraction: progress_bar.update(task, completed=fraction),
            **options,
        )
        progress_bar.update(task, completed=1)
    print(f"wrote {output}")


COMMAND = Command(
    name="train",
    summary="Train one of the reference models on the simulated graphene sensor",
    add_arguments=_add_arguments,
    run=_run_command,
)
