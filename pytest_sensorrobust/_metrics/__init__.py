"""The built-in metrics. They use only numpy, because importing scikit-learn adds a second to start-up."""

from .alarms import ALARM_METRICS
from .classification import CLASSIFICATION_METRICS
from .deviation import LABEL_FREE_METRICS
from .disagreement import DISAGREEMENT_METRICS
from .inter_unit_precision import PRECISION_METRICS
from .regression import REGRESSION_METRICS
from .response_time import RESPONSE_TIME_METRICS
from .self_assessment import SELF_ASSESSMENT_METRICS
from .skill import SKILL_METRIC
from .uncertainty import UNCERTAINTY_METRIC

METRICS = (
    *REGRESSION_METRICS,
    *CLASSIFICATION_METRICS,
    SKILL_METRIC,
    UNCERTAINTY_METRIC,
    *LABEL_FREE_METRICS,
    *PRECISION_METRICS,
    *DISAGREEMENT_METRICS,
    *ALARM_METRICS,
    *RESPONSE_TIME_METRICS,
    *SELF_ASSESSMENT_METRICS,
)
