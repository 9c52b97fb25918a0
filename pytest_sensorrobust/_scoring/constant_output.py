"""A constant output is correct on a constant target, but only a comparison with that target can check it."""

from .._pipeline.evaluator import Evaluator
from .._pipeline.probes import is_constant, validate_informative_output
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError


@cache_per_instance
def list_constant_targets(evaluator: Evaluator) -> list[str]:
    """Return the names of the targets for which the clean output is constant."""
    columns = zip(evaluator.truth.names, evaluator.probed_evaluator.clean.predictions.T, strict=False)
    return [name for name, column in columns if is_constant(column)]


def validate_varying_output(evaluator: Evaluator, subject: str) -> None:
    """Raise if the clean output is constant. `subject` names a result that is ideal for any constant model."""
    if evaluator.profile and evaluator.targets is not None and not evaluator.clean.fault:
        validate_informative_output(
            evaluator.model.name, evaluator.clean.predictions, evaluator.targets, evaluator.truth
        )
    if target_names := list_constant_targets(evaluator):
        raise SensorRobustError(
            f"The output of {evaluator.model.name} for {target_names[0]!r} is constant on the scored rows, as is the "
            f"target, so {subject} cannot distinguish it from a model that ignores its inputs. Use data in which the "
            "target varies, or require() an absolute limit such as max_mae or max_false_alarms_per_day."
        )
