"""A sensor whose features are computed by a user-supplied function."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from .._types.errors import SensorRobustError, errors_from
from .._types.profile import Profile
from .._types.sensor import Sensor, UserFeatures, apply_profile
from .._types.signals import Features, Signals
from .._types.timeline import Floats, remap_starts
from .user_code import use_import_paths

if TYPE_CHECKING:
    import pandas as pd


_CAUSALITY_TEST_ROW_COUNT = 4096


class SensorWithFeatures(Sensor):
    """Calls the features function on each sequence or exposure of the wrapped sensor, after perturbation."""

    user_features: UserFeatures

    def __init__(self, sensor: Sensor, user_features: UserFeatures) -> None:
        self._sensor, self.user_features = sensor, user_features
        self._skip_causality_test = sensor.truth.per_exposure or not user_features.causal
        self.name, self.truth, self.seed = sensor.name, sensor.truth, sensor.seed
        self.device_operators, self.files, self.left_out = sensor.device_operators, sensor.files, sensor.left_out

    def _wrap_sensor(self, sensor: Sensor) -> Sensor:
        return SensorWithFeatures(sensor, self.user_features)

    def read(self, device: Mapping[str, Floats]) -> Signals:
        return self._sensor.read(device)

    def with_seed(self, seed: int) -> Self:
        sensor = super().with_seed(seed)
        sensor._sensor = self._sensor.with_seed(seed)
        return sensor

    def with_profile(self, profile: Profile) -> Sensor:
        sensor = SensorWithFeatures(apply_profile(self._sensor, profile), self.user_features)
        if not self.truth.per_exposure:
            sensor._skip_causality_test = self._skip_causality_test
        return sensor

    def training(self) -> Sensor | None:
        training = self._sensor.training()
        if training is None:
            return None
        return self._wrap_sensor(training)

    def unit(self, number: int) -> Sensor:
        return self._wrap_sensor(self._sensor.unit(number).with_seed(self.seed))

    def features(self, signals: Signals) -> Features:
        import pandas as pd

        raw = signals.stack_inputs()
        columns = pd.Index(raw.names)
        is_blank = np.zeros(len(raw.values), bool)
        if not self.truth.per_exposure:
            is_blank[signals.find_blank_rows()] = True
            is_blank &= not is_blank.all()  # The function must run at least once, to name its columns.
        sequences = _split_into_sequences(raw.values, signals, is_blank)
        with use_import_paths(self.user_features.directory):
            tables = [self._call_feature_function(pd.DataFrame(rows, columns=columns, copy=True)) for rows in sequences]
            if not self._skip_causality_test:
                test_rows = max(sequences, key=len)[:_CAUSALITY_TEST_ROW_COUNT]
                # Of two adjacent cuts, one lies inside a block of a function that looks ahead in blocks.
                for prefix_length in (len(test_rows) // 2, len(test_rows) // 2 + 1):
                    self._validate_causality(pd.DataFrame(test_rows, columns=columns, copy=True), prefix_length)
                self._skip_causality_test = True
        if not (self.truth.per_exposure and all(len(table) == 1 for table in tables)):
            tables = [_align_rows(table, len(rows)) for table, rows in zip(tables, sequences, strict=True)]
        names = tuple(map(str, tables[0].columns))
        are_columns_equal = all(table.columns.equals(tables[0].columns) for table in tables)
        if not names or len(set(names)) < len(names) or not are_columns_equal:
            raise SensorRobustError("The features function must return the same, uniquely named columns on each call.")
        try:
            values = np.concatenate([table.to_numpy(float, na_value=np.nan) for table in tables])
        except (TypeError, ValueError) as error:
            raise SensorRobustError(f"The features function must return numbers only: {error}.") from None
        if is_blank.any():
            reading_values, values = values, np.full((len(is_blank), len(names)), np.nan)
            values[~is_blank] = reading_values
        return Features(names=names, values=values)

    def _validate_causality(self, raw: pd.DataFrame, prefix_length: int) -> None:
        """Raise if removing, increasing or decreasing the rows after `prefix_length` changes earlier features."""
        is_suffix = np.arange(len(raw))[:, None] >= prefix_length
        offsets = raw.abs().max().to_numpy() + 1

        def compute_prefix_features(rows: pd.DataFrame) -> Floats:
            table = _align_rows(self._call_feature_function(rows.copy()), len(rows))
            return table.to_numpy(float, na_value=np.nan)[:prefix_length]

        # Out-of-range readings may make the function warn or raise, which is no evidence about causality.
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            variants: list[pd.DataFrame] = []
            if 0 < prefix_length < len(raw):
                variants = [raw[:prefix_length], raw + is_suffix * offsets, raw - is_suffix * offsets]
            for variant in variants:
                try:
                    expected = compute_prefix_features(raw)
                    actual = compute_prefix_features(variant)
                except SensorRobustError, TypeError, ValueError:
                    continue
                feature_scales = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(axis=0)
                tolerance = 1e-6 * feature_scales + 1e-9 * offsets.max()
                if actual.shape != expected.shape or not np.allclose(actual, expected, 0, tolerance, equal_nan=True):
                    raise SensorRobustError(
                        "The features of a row depend on later rows, so `features` is not causal. A scaler fitted "
                        "inside `features` has this effect and hides drift: fit it on the training data, "
                        "and set it as `input_scaler` in [model]. "
                        "For an offline algorithm, set causal = false in [sensor]."
                    )

    def _call_feature_function(self, raw: pd.DataFrame) -> pd.DataFrame:
        import pandas as pd

        with errors_from("The features function"):
            output = self.user_features.function(raw)
        try:
            if isinstance(output, Mapping) and all(np.ndim(value) == 0 for value in output.values()):
                return pd.DataFrame([output])
            is_indexed_by_row = isinstance(output, pd.Series) and output.index.equals(raw.index)
            if self.truth.per_exposure and np.ndim(output) == 1 and not is_indexed_by_row:
                return pd.Series(output).to_frame().T
            return pd.DataFrame(output)
        except TypeError, ValueError:
            raise SensorRobustError(
                f"The features function must return a DataFrame, got a {type(output).__name__} that is not a table."
            ) from None


def _split_into_sequences(values: Floats, signals: Signals, is_blank: NDArray[np.bool_]) -> list[Floats]:
    """Return the rows of each sequence without the blank ones, so that a blank row acts like an absent one."""
    starts = signals.get_sequence_starts()
    if is_blank.any():
        reading_rows = np.flatnonzero(~is_blank)
        values, starts = values[reading_rows], remap_starts(starts, reading_rows)
    return np.split(values, starts[1:])


def _align_rows(table: pd.DataFrame, row_count: int) -> pd.DataFrame:
    """Reindex `table` to `row_count` rows. Rows that the features function dropped become NaN."""
    index = table.index
    has_row_indices = index.dtype.kind == "i" and index.is_unique and bool(((index >= 0) & (index < row_count)).all())
    if len(table) == row_count and (not has_row_indices or index.is_monotonic_increasing):
        return table
    # A shorter table indexed from 0 may have had its index reset, which would pair features with the wrong targets.
    if not has_row_indices or (0 < len(table) < row_count and index.max() == len(table) - 1):
        raise SensorRobustError(
            f"The features function returned {len(table)} rows for {row_count}, and it is unclear which are gone. "
            "Return one row for each, with NaN where there is no value."
        )
    return table.reindex(range(row_count))
