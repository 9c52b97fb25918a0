"""What a check requires, in the normalised form that JSON reports store. Nothing in it depends on the model."""

from msgspec import Struct

StoredBound = float | dict[str, float]
"""One bound for every gas, or a table by gas."""


class StoredRange(Struct, omit_defaults=True):
    """The levels of one operator, or the values of one quantity of `profiles`."""

    low: float
    high: float
    levels: list[float] | None = None
    """None if any value from `low` to `high` may be searched or drawn."""
    steps: int | None = None
    """Set if `levels` are the steps of a range."""
    channels: list[str] | None = None
    """Names and globs, as they were written. None is every channel."""
    covariates: list[str] = []
    per_channel: bool = False
    timed: bool = False
    fixed: dict[str, float] | None = None
    """The level of each named channel, instead of a range."""
    options: dict[str, str] = {}
    """The operator's options that differ from their defaults, as text."""


class StoredRequirement(Struct, omit_defaults=True):
    """A spec's check, or one call of `require`: its limits, and the conditions under which they must hold."""

    limits: dict[str, StoredBound] = {}
    """The explicit ones, except `min_yield`."""
    preset: str | None = None
    min_yield: float = 1.0
    ranges: dict[str, StoredRange] = {}
    sizes: dict[str, float] = {}
    """By key, the numbers of which a larger one checks more, such as `fuzz`. Durations are in seconds."""
    point_source: str | None = None
    """For a spec: "a grid", "a search" or "generated examples". None if it is unknown."""
    point_count: int | None = None
    """The size of a spec's search."""
    budget: int | None = None
    by: list[str] = []
    skip_units: list[str] = []
    options: dict[str, str] = {}
    """As text, the keys whose values have no order of strictness, such as `average`."""
    metric_options: dict[str, str] = {}
    """Likewise for the keys that only some limits read, such as `alarm`."""
    is_generated: bool = False
    """Whether it stands for one call in all examples of a Hypothesis test."""
    code_digest: str | None = None
    """If it `is_generated`: of the functions that lead to the call, since the drawn points differ between runs."""
    is_conditional: bool = False
    """Whether another run of the same test may skip the call."""
    varying: list[str] = []
    """The limits, operators and keys whose values differ between examples. `limits` has their loosest bounds."""


class StoredStrategy(Struct, omit_defaults=True):
    """The values of one argument of `@given`."""

    domain: StoredRequirement | None = None
    """The ranges that it is drawn from, or None if they are unknown."""
    code_digest: str | None = None
    """Of its expression in `@given`, if `domain` is None."""
    examples: list[str] = []
    """Its value in each `@example`."""


class StoredData(Struct):
    """The sensor's data, and the rows that are to be scored."""

    data_hash: str
    rows_hash: str
    row_count: int
    settings: dict[str, str]
    """As text, by their keys in [sensor]. They only explain a changed hash."""


class CheckDefinition(Struct, omit_defaults=True):
    """The requirements of one check, in the order of their first use."""

    requirements: list[StoredRequirement] = []
    targets: list[str] = []
    """The sensor's gases. Like `channels`, it is empty if the sensor did not load."""
    channels: list[str] = []
    has_real_units: bool = False
    data: StoredData | None = None
    max_examples: int | None = None
    """For a `@given` test. It is 0 if `phases` lacks `Phase.generate`."""
    strategies: dict[str, StoredStrategy] = {}
    """By argument of `@given`."""
