"""Describe the data of a check independently of its model, and compare them with those of an earlier run."""

import hashlib

import numpy as np

from .._pipeline.evaluator import Evaluator
from .._pipeline.row_selection import mark_labelled_rows
from .._types.cache import cache_per_instance
from .._types.check_definition import StoredData
from .._types.verdict import Verdict
from .provenance import compute_data_hashes
from .stored_values import format_stored_value

_MAX_VALUES_LENGTH = 120


@cache_per_instance
def describe_data(evaluator: Evaluator) -> StoredData:
    """The rows include those that a model's window, warm-up or missing inputs exclude."""
    sensor, signals, truth = evaluator.sensor, evaluator.signals, evaluator.truth
    total_row_count = len(signals.values)
    is_scored = np.full(total_row_count, not truth.per_exposure)
    is_scored[signals.starts - 1] |= truth.per_exposure  # The last row of each exposure.
    if truth.is_training is not None:
        is_scored &= ~truth.is_training
    if truth.targets is not None:
        is_scored &= mark_labelled_rows(truth.targets)
    unit_stops = [*truth.units.values(), total_row_count][1:]
    for (unit, start), stop in zip(truth.units.items(), unit_stops, strict=True):
        if unit in truth.skip_units:
            is_scored[start:stop] = False
    settings = {
        "path": [path.name for path in sensor.files],
        "seed": sensor.seed,
        "skip_units": sorted(truth.skip_units),
        "span": signals.span,
        "trained_until": truth.trained_until,
    }
    if isinstance(truth.trained_until, np.datetime64):
        settings["trained_until"] = truth.trained_until.astype("M8[s]")
    return StoredData(
        data_hash=compute_data_hashes(evaluator)[0],
        rows_hash=hashlib.sha256(np.packbits(is_scored).tobytes()).hexdigest(),
        row_count=int(np.count_nonzero(is_scored)),
        settings={key: format_stored_value(value) for key, value in settings.items()},
    )


def compare_data(reference: Verdict, verdict: Verdict) -> str | None:
    """Return a clause if `verdict` has other data, or scores other rows of them, than `reference`."""
    old, new = reference.definition, verdict.definition
    if new is None or new.data is None:
        return None
    if old is None or old.data is None:  # `reference.rows_hash` depends on the model's window.
        return None if reference.data_hash in (None, new.data.data_hash) else "the data were changed"
    if (old.data.data_hash, old.data.rows_hash) == (new.data.data_hash, new.data.rows_hash):
        return None
    clauses = [f"the data were changed ({old.data.row_count:,} rows to score then, {new.data.row_count:,} now)"]
    for noun, old_names, new_names in ("gases", old.targets, new.targets), ("channels", old.channels, new.channels):
        if dropped_names := [name for name in old_names if name not in new_names]:
            clauses.append(f"the {noun} no longer include {', '.join(dropped_names)}")
    for key, old_value in old.data.settings.items():
        new_value = new.data.settings.get(key, old_value)
        if new_value != old_value:
            values_text = f" from {old_value} to {new_value}"
            clauses.append(f"`{key}` was changed{values_text if len(values_text) <= _MAX_VALUES_LENGTH else ''}")
    return "; ".join(clauses)
