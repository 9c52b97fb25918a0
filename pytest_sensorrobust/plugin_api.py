"""Everything that a plugin needs. The bundled plugins use nothing else."""

from ._loading.registry import get_file_readers
from ._loading.user_code import import_object
from ._reports.output_files import Outputs
from ._types.column_condition import ColumnCondition, ColumnMatch, format_present_values
from ._types.durations import duration_seconds
from ._types.errors import SensorRobustError, build_unknown_name_error, errors_from
from ._types.extensions import (
    Command,
    Extension,
    FileReader,
    ModelFormat,
    SensorKind,
    SensorRequest,
    StandIn,
    Trainer,
    hookimpl,
)
from ._types.lazy_import import deferred, import_extra
from ._types.metric import FailureDetail, Metric, Series
from ._types.options import parse_options, select_names
from ._types.output_roles import OUTPUT_ROLES, assign_output_roles
from ._types.perturbation import ApplyFunction, Channel, Operator, Perturbation
from ._types.predictor import ModelRequest, Predictor, in_batches_of
from ._types.profile import Profile
from ._types.quantisation import Quantisation
from ._types.row_filter import RecordedTruth, RowFilter, parse_row_filter
from ._types.sensor import Sensor
from ._types.signals import Dataset, Features, Signals, Task, Truth
from ._types.timeline import AbsentRows, ExcludedTime, Floats, Indices, Timeline

__all__ = [
    "OUTPUT_ROLES",
    "AbsentRows",
    "ApplyFunction",
    "Channel",
    "ColumnCondition",
    "ColumnMatch",
    "Command",
    "Dataset",
    "ExcludedTime",
    "Extension",
    "FailureDetail",
    "Features",
    "FileReader",
    "Floats",
    "Indices",
    "Metric",
    "ModelFormat",
    "ModelRequest",
    "Operator",
    "Outputs",
    "Perturbation",
    "Predictor",
    "Profile",
    "Quantisation",
    "RecordedTruth",
    "RowFilter",
    "Sensor",
    "SensorKind",
    "SensorRequest",
    "SensorRobustError",
    "Series",
    "Signals",
    "StandIn",
    "Task",
    "Timeline",
    "Trainer",
    "Truth",
    "assign_output_roles",
    "build_unknown_name_error",
    "deferred",
    "duration_seconds",
    "errors_from",
    "format_present_values",
    "get_file_readers",
    "hookimpl",
    "import_extra",
    "import_object",
    "in_batches_of",
    "parse_options",
    "parse_row_filter",
    "select_names",
]
