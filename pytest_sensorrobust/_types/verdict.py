"""Serialisable verdicts, sent between pytest-xdist workers. Their field names are the JSON report format."""

from typing import Any, Literal

from msgspec import Struct

from .check_definition import CheckDefinition

REPORT_FORMAT = 1

Levels = dict[str, float | dict[str, float]]
LifeEnd = Literal["limit", "data"]
"""What ended a life: a violated limit, or data that are too sparse or stop."""
Status = Literal["passed", "failed", "error", "skipped", "not run"]


class Point(Struct, omit_defaults=True):
    """The metrics at one set of levels, for one group, gas and unit."""

    levels: Levels
    group: str | None
    metrics: dict[str, float | None]
    passed: bool | None
    """None where a Python test evaluated the point and set no limit through `require`."""
    options: dict[str, dict[str, Any]] = {}
    target: str | None = None
    unit: int | str | None = None
    """A real unit's name, or the index of a simulated or virtual one."""
    average: str | None = None
    searched: bool = False
    """Whether the search or the fuzzer generated the point, instead of the spec."""
    fault: str | None = None
    ages: tuple[float, float] | None = None
    """In seconds, where the group is a period of age."""
    settings: str | None = None
    """The lifetime, correction and metrics' options, where there are any."""
    saturated: float | None = None
    others: dict[str, dict[str, float | None]] = {}
    """The metrics of the released or the original model at the same point."""
    profile: str | None = None
    """A key of `Verdict.profiles`. None for the sensor's own data."""


class StoredProfile(Struct):
    """A profile, with the hash of the sensor's data under it."""

    phases: dict[str, list[list[str | float]]]
    data_hash: str


class Example(Struct, omit_defaults=True):
    """One generated profile with its faults. `levels`, `options` and `profile` are as in `Point`."""

    levels: Levels
    options: dict[str, dict[str, Any]] = {}
    profile: str | None = None
    requirement: int = 0
    """Which of a Python test's calls of `require` with regression limits has checked it, in their sorted order."""


class FailingExample(Struct):
    """The shrunk example, with the text that replays it."""

    profile: dict[str, list[list[str | float]]] | None
    levels: Levels
    options: dict[str, dict[str, Any]]
    python: str
    check: str | None
    """A table for a spec. None if a spec cannot express it, as for a function among the keywords."""


class ExampleSummary(Struct):
    """The generated examples of a check."""

    count: int
    skipped: dict[str, int] = {}
    """By limit, metric or operator: the number of examples that could not check it."""
    checked: list[Example] = []
    """The examples that `--sensor-compare` replays."""
    space: str | None = None
    """For a spec's check: a digest of the ranges that they were drawn from."""
    failure: FailingExample | None = None


class LimitSummary(Struct):
    """The result of one limit at the point with the smallest margin."""

    limit: str
    metric: str
    bound: float
    passed: bool
    value: float | None
    margin: float | None
    point: int
    """The index of that point in `Verdict.points`."""
    where: str
    """A description of that point. For `min_yield`, the count of passing units, as in "20 of 200 units"."""
    reason: str | None = None
    """The reason why `value` is None."""
    interval: tuple[float, float] | None = None
    """For the first limit of a verdict: the 95 % block-bootstrap interval of `value`."""
    detail: str | None = None
    """The cause of a value that violates the limit."""
    no_interval_reason: str | None = None
    """The reason why the rows support no `interval`."""
    target: str | None = None
    """The gas, for one entry of a table by gas."""
    unit_of_measure: str | None = None
    """Of `bound`, `value`, `margin` and `interval`."""


class ConstantComparison(Struct):
    """The errors of the model and of a constant prediction, for one gas at the point with its smallest margin."""

    target: str | None
    metric: Literal["mae", "error rate"]
    model_error: float
    constant_error: float
    beats_constant: bool | None
    """None if `constant_error` is 0, so that no model could."""
    where: str
    units_without_skill: list[int | str] = []
    """Of several real units, those on which the model does not beat the constant."""


class YieldSummary(Struct):
    """The count and fraction (`share`) of the units that met the limits at every point."""

    count: int
    failed: list[int | str]
    share: float
    interval: tuple[float, float]
    measured: tuple[int, int] | None = None
    """For virtual units: the number of real units with enough rows to measure, and the total number."""
    notes: list[str] = []
    """For virtual units: sentences on the real units that they are drawn from, and on outlying ones."""


class LifetimeSummary(Struct):
    """Ages in seconds: the required lifetime (`asked`), how long the limits were met (`held`), and co-locations."""

    asked: float | None
    held: float | None
    colocations: list[tuple[float, float]]
    ended_by: LifeEnd | None = None
    """None if the required lifetime was reached."""


class Trace(Struct):
    """The rows of a failure, downsampled to the minimum and maximum in each of a few hundred bins."""

    title: str
    seconds: list[float]
    reference: list[float | str]
    predictions: list[float | str]
    thresholds: dict[str, float]


class Tolerance(Struct):
    """The interval of levels around 0 in which the limits were met."""

    operator: str
    low: float
    high: float


class ConfusionMatrix(Struct):
    """Counts at the worst point: one row per true class, one column per predicted class, and any for flagged rows."""

    labels: list[str]
    counts: list[list[int]]


class PredictionHistogram(Struct):
    """Prediction against truth at the worst point, as counts in bins, so that a report holds no raw row."""

    reference: str
    """The name of the target, or "unperturbed output"."""
    edges: list[float]
    """The bins' edges, the same on both axes."""
    counts: list[list[int]]
    """Indexed by the reference's bin, then the prediction's."""


class ReliabilityBins(Struct):
    """At one point, for each bin of the top probability that has rows: its mean, the accuracy, and the row count."""

    where: str
    confidences: list[float]
    accuracies: list[float]
    counts: list[int]


class Attribution(Struct):
    """Shapley values at the worst explained point."""

    where: str
    shares: dict[str, float]
    values: dict[str, list[float]]
    """For each feature, its Shapley value in each explained sample."""
    ranks: dict[str, list[float]]
    """The feature's input value in those samples, as a rank from 0 to 1."""


CurveRole = Literal["true", "clean", "perturbed", "prediction"]
TimeSpan = tuple[float, float]
"""The seconds of the first and the last row."""


class TimeBin(Struct, array_like=True):
    """The seconds of the first and the last row in a bin, and the minimum and maximum of its values."""

    start: float
    end: float
    low: float
    high: float


class Curve(Struct):
    """One series over time."""

    role: CurveRole
    runs: list[list[TimeBin]]
    """The bins between two gaps."""


class Panel(Struct):
    """The curves of one quantity or channel."""

    label: str
    curves: list[Curve]
    classes: list[str] = []
    """For class labels: the values of the curves are indices into it."""
    thresholds: dict[str, float] = {}
    """By key of `alarm`."""


class TimeHistory(Struct, kw_only=True):
    """One point on one unit. Times are in seconds from the first row that is not training data."""

    title: str
    duration: float
    has_clock: bool
    """If false, the times are row indices."""
    quantities: list[Panel]
    signals: list[Panel]
    predictions: list[Panel]
    faults: dict[str, list[TimeSpan]]
    """By perturbation, as Python code."""
    restarts: list[float]
    unscored: dict[str, list[TimeSpan]]
    """By reason."""
    non_finite: list[TimeSpan]
    """Where the model's output is NaN or infinite."""
    notes: list[str]


class Figures(Struct):
    """Plot data, used only by the HTML report."""

    fit: PredictionHistogram | None = None
    attribution: Attribution | None = None
    trace: Trace | None = None
    against_original: PredictionHistogram | None = None
    history: TimeHistory | None = None
    reliability: ReliabilityBins | None = None


class Verdict(Struct, kw_only=True):
    """One check, or one Python test, for one model."""

    name: str
    model: str | None = None
    passed: bool = False
    status: Status = "not run"
    id: str = ""
    """The pytest node id."""
    comparable_name: str = ""
    """The name without the model, by which `--sensor-compare` matches the check."""
    spec: str | None = None
    """None for a Python test."""
    sensor: str | None = None
    message: str | None = None
    rows: int | None = None
    left_out: dict[str, int] = {}
    tried: int = 0
    """The number of sets of levels that were evaluated."""
    limits: list[LimitSummary] = []
    """The limit that determines the verdict comes first."""
    tolerance: Tolerance | None = None
    smallest_failing: str | None = None
    """The smallest failing perturbation, as Python code."""
    field_score: float | None = None
    confusion: ConfusionMatrix | None = None
    units: YieldSummary | None = None
    life: LifetimeSummary | None = None
    longest_interval: float | None = None
    """The longest interval in `every` at which the limits were met, in seconds."""
    channel_costs: dict[str, float] = {}
    """Each channel's fraction of the failure at the worst point."""
    saturated: float | None = None
    """The maximum fraction of inputs outside a quantised model's range, over all points."""
    constant_comparisons: list[ConstantComparison] = []
    process: str | None = None
    """The calibration and cross-validation at the worst point."""
    recipe: str | None = None
    """The `train` of [model], if only its models were checked, and not `model` itself."""
    preset: str | None = None
    not_covered: list[str] = []
    """The parts of a preset's protocol that were not checked."""
    not_checked: list[str] = []
    """The gases that the tables by gas leave without a limit on the model."""
    released: str | None = None
    """The model that regression limits compare with."""
    data_hash: str | None = None
    rows_hash: str | None = None
    sequences: int | None = None
    """The number of times that the device starts from fresh state."""
    files: dict[str, str] = {}
    """SHA-256 by "role: file name", for the model, its scalers and the data."""
    units_of_measure: dict[str, str] = {}
    """By the names in `Point.metrics`. A name without one is absent."""
    points: list[Point] = []
    profiles: dict[str, StoredProfile] = {}
    """By a digest of their phases."""
    examples: ExampleSummary | None = None
    figures: Figures | None = None
    definition: CheckDefinition | None = None
    """What the check requires, whichever model runs. None in the reports of 0.2.0 and earlier."""


class Relaxation(Struct):
    """One way in which a check demands less than it did in the `--sensor-compare` report."""

    check: str
    text: str
    """A clause such as "max_mae was raised from 5 to 50"."""


class Report(Struct, kw_only=True):
    """The results of one pytest run."""

    format: int
    passed: bool
    seed: int
    checks: list[Verdict]
    problems: list[str] = []
    """Errors that fail the run and belong to no check."""
    relaxations: list[Relaxation] = []
    created: str = ""
    versions: dict[str, str] = {}
