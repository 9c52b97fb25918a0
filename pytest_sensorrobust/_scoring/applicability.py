"""Which metrics a sensor, a model and a check's options allow."""

from .._loading.registry import get_registry
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.metric import Metric
from .slices import Partition


@cache_per_instance
def get_applicable_metrics(partition: Partition) -> list[Metric]:
    """Return the single-unit metrics that the task, the targets and the options of `partition` allow.

    The model may lack the `output` of some.
    """
    metrics = get_registry().get_extensions(Metric).values()
    return [metric for metric in metrics if not metric.across_units and not _explain_inapplicable(metric, partition)]


def validate_applicable(metric: Metric, partition: Partition) -> None:
    """Raise for a metric of another task, or one that lacks its targets, original model or options."""
    if reason := _explain_inapplicable(metric, partition):
        applicable_names = ", ".join(other.name for other in get_applicable_metrics(partition))
        raise SensorRobustError(f"{metric.name} {reason}, or use one of: {applicable_names}.")


def _explain_inapplicable(metric: Metric, partition: Partition) -> str | None:
    if metric.task not in (None, partition.truth.task):
        return f'is a metric for {metric.task}. Set task = "{metric.task}" in [sensor]'
    if metric.reference == "targets" and partition.targets is None:
        return "needs true values. Set `target` in [sensor]"
    if metric.reference == "original_predictions" and not partition.has_original:
        return "needs an original model to compare with. Set `original` in [model]"
    if metric.needs_options and metric.options and metric.options[0] not in dict(partition.scoring.metric_options):
        return f"needs the key `{metric.options[0]}`. Set it in the check, or pass it to require() or metrics()"
    return None
