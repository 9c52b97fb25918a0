"""The registry of the quantities that a limit can name."""

from .._loading.registry import Registry, get_registry
from .._scoring.coverage import Coverage
from .._scoring.quantities import MODES, MetricQuantity, Quantity
from .._types.cache import cache_per_instance
from .._types.metric import Metric
from .feature_importance import FeatureShare, GroupShare, ShareShift
from .field_score import FieldScore

ANALYSES = (Coverage(), FieldScore(), FeatureShare(), GroupShare(), ShareShift())


@cache_per_instance
def _build_quantities(registry: Registry) -> dict[str, Quantity]:
    metrics = registry.get_extensions(Metric).values()
    metric_quantities = [MetricQuantity(metric, mode) for mode in (*MODES, None) for metric in metrics]
    return {quantity.name: quantity for quantity in (*ANALYSES, *metric_quantities)}


def get_quantities() -> dict[str, Quantity]:
    """Return the analyses and the metrics of all installed plugins, by name."""
    return _build_quantities(get_registry())
