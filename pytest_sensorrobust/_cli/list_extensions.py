"""`sensorrobust list`"""

from argparse import Namespace
from typing import Any

from .._analyses.quantity_registry import ANALYSES
from .._loading.registry import get_registry
from .._types.extensions import Command, FileReader, ModelFormat, SensorKind, Trainer
from .._types.metric import Metric
from .._types.perturbation import Operator

_KINDS_BY_TITLE: dict[str, Any] = {
    "Sensors": SensorKind,
    "Operators": Operator,
    "Metrics": Metric,
    "Model formats": ModelFormat,
    "Recording formats": FileReader,
    "Reference models": Trainer,
}


def _run_command(arguments: Namespace) -> None:
    for title, kind in _KINDS_BY_TITLE.items():
        print(title)
        for name, extension in sorted(get_registry().get_extensions(kind).items()):
            suffixes = " ".join(getattr(extension, "suffixes", ()))
            summary = extension.summary
            if suffixes:
                summary += f" ({suffixes})"
            _print_row(name, get_registry().get_supplier(extension), summary)
        print()
        if kind is Metric:
            print("Other quantities that a limit can bound")
            for quantity in ANALYSES:
                _print_row(quantity.name, "core", str(quantity.__doc__).removesuffix("."))
            print()


def _print_row(name: str, supplier: str, summary: str) -> None:
    print(f"  {name:<23} {supplier:<11} {summary}")


COMMAND = Command(
    name="list",
    summary="Show the sensors, operators, metrics and formats, with the plugin that supplies each",
    add_arguments=lambda parser: None,
    run=_run_command,
)
