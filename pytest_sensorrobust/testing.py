"""Contract checkers that plugin authors run on their own operators and sensors."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ._pipeline.perturber import read_signals
from ._types.errors import SensorRobustError
from ._types.extensions import SensorKind, SensorRequest
from ._types.perturbation import Channel, Operator
from ._types.profile import Profile, parse_profile
from ._types.sensor import Sensor
from ._types.signals import Signals, Truth
from ._types.timeline import Floats

__all__ = ["check_operator", "check_sensor"]

_ROW_COUNT = 200
_PHASE_ROW_COUNT = 40


def check_operator(operator: Operator, level: float = 0.2, **options: Any) -> None:
    """Raise AssertionError unless the signal operator satisfies the plugin contract at `level` with `options`."""
    __tracebackhide__ = True
    apply = operator.apply
    parsed_options = operator(level, **options).options
    if apply is None:
        raise AssertionError(f"{operator.name} has no `apply`, so there is nothing to check without a sensor.")
    assert_clause = partial(_assert_clause, operator.name)
    clean = _build_channel().values

    def apply_level(applied_level: float) -> Floats:
        channel, original = _build_channel(), _build_channel()
        output = np.asarray(apply(channel, applied_level, parsed_options))
        arrays_before = [original.values, original.starts, *original.covariates.values()]
        arrays_after = [channel.values, channel.starts, *channel.covariates.values()]
        assert_clause(all(map(_are_equal, arrays_before, arrays_after)), "it must leave its input untouched")
        assert_clause(output.shape == clean.shape, "it must return one value for each row")
        return output

    perturbed = apply_level(level)
    assert_clause(_are_close(apply_level(0.0), clean), "level 0 must change nothing")
    is_deterministic = _are_equal(perturbed, apply_level(level))
    assert_clause(is_deterministic, "the same seed must give the same result; use channel.random()")
    has_same_missing_values = _are_equal(np.isfinite(perturbed), np.isfinite(clean))
    assert_clause(has_same_missing_values, "missing values must stay missing, and no other value may become missing")
    assert_clause(not _are_equal(perturbed, clean), f"level {level:g} must change something")


def check_sensor(kind: SensorKind, level: float = 0.2, **options: Any) -> None:
    """Raise AssertionError unless the sensor kind satisfies the plugin contract. `options` are keys of `[sensor]`.

    `profile=False` skips the clauses on `with_profile`, for `options` under which the sensor takes no profile.
    """
    __tracebackhide__ = True
    profile = None
    skip_profiles = options.get("profile") is False
    if skip_profiles:
        del options["profile"]
    elif isinstance(options.get("profile"), Mapping | Profile):
        profile = parse_profile(options.pop("profile"))
    request = SensorRequest(options=options, base_directory=Path.cwd(), seed=1, profile=profile)
    sensor, reloaded_sensor = (kind.load(request).with_seed(request.seed) for _ in range(2))
    _check_sensor_instance(kind.name, sensor, reloaded_sensor, level)
    if profile or (type(sensor).with_profile is not Sensor.with_profile and not skip_profiles):
        profiles = _build_profiles(kind.name, sensor, profile)
        _check_with_profile(kind.name, sensor, reloaded_sensor, profiles, level)
        _check_profile_noise(kind, request, sensor, profiles)


def _check_sensor_instance(kind_name: str, sensor: Sensor, reloaded_sensor: Sensor, level: float) -> None:
    __tracebackhide__ = True
    assert_clause = partial(_assert_clause, kind_name)
    has_attributes = isinstance(getattr(sensor, "name", None), str) and hasattr(sensor, "truth")
    assert_clause(has_attributes, "set `name` and `truth`")

    signals = read_signals(sensor)
    clean = signals.values.copy()
    _check_shapes(kind_name, signals, sensor.truth)
    is_deterministic = all(_are_equal(clean, instance.read({}).values) for instance in (sensor, reloaded_sensor))
    assert_clause(is_deterministic, "the same seed must give the same signals; draw them from self.seed in each read")

    valid_row_counts = [len(clean)]
    if sensor.truth.per_exposure:
        valid_row_counts.append(len(signals.starts))
    assert_clause(
        len(sensor.features(signals).values) in valid_row_counts,
        "`features` must return one row per raw row or exposure",
    )
    assert_clause(_are_equal(clean, signals.values), "`features` must leave the signals untouched")

    _check_device_operators(kind_name, sensor, clean, level)
    with suppress(SensorRobustError):  # Raised by a sensor that has only one unit.
        _check_units(kind_name, sensor, clean, sensor.seed)


def _check_shapes(kind_name: str, signals: Signals, truth: Truth) -> None:
    __tracebackhide__ = True
    assert_clause = partial(_assert_clause, kind_name)
    row_count, channel_count = len(signals.values), len(signals.channels)
    is_float_matrix = signals.values.shape == (row_count, channel_count) and signals.values.dtype == float
    assert_clause(is_float_matrix, "`values` must be floats, (rows, channels)")
    assert_clause(np.shape(signals.span) == (channel_count,), "`span` must have one value for each channel")
    are_starts_valid = signals.starts[0] == 0 and (np.diff(signals.starts, append=row_count) > 0).all()
    assert_clause(are_starts_valid, "`starts` must be strictly ascending from 0")
    sequence_starts = signals.get_sequence_starts()
    is_subset = 0 in sequence_starts and np.array_equal(
        np.intersect1d(sequence_starts, signals.starts), sequence_starts
    )
    assert_clause(is_subset, "`sequence_starts` must be 0 and others of `starts`, in ascending order")
    columns = (truth.targets, truth.time, truth.is_training, *signals.covariates.values())
    are_lengths_valid = all(column is None or len(column) == row_count for column in columns)
    assert_clause(are_lengths_valid, "targets, times and covariates must have one value per row")
    assert_clause(truth.targets is None or truth.targets.shape[1] == len(truth.names), "`names` must name each target")


def _check_device_operators(kind_name: str, sensor: Sensor, clean: Floats, level: float) -> None:
    __tracebackhide__ = True
    assert_clause = partial(_assert_clause, kind_name)
    channel_count = clean.shape[1]
    for name in sorted(sensor.device_operators):
        unperturbed = sensor.read({name: np.full(channel_count, 0.0)}).values.copy()
        perturbed = sensor.read({name: np.full(channel_count, level)}).values.copy()
        assert_clause(_are_close(unperturbed, clean), f"{name} at 0 must change nothing")
        assert_clause(not _are_equal(perturbed, clean), f"{name} at {level:g} must change something")
        has_same_missing_values = _are_equal(np.isfinite(perturbed), np.isfinite(clean))
        assert_clause(has_same_missing_values, f"{name} must not change which values are missing")
        assert_clause(_are_equal(clean, sensor.read({}).values), f"{name} must not affect the next read")


def _check_units(kind_name: str, sensor: Sensor, clean: Floats, seed: int) -> None:
    __tracebackhide__ = True
    assert_clause = partial(_assert_clause, kind_name)
    unit_0, unit_1, repeated_unit_1, unit_2 = [
        sensor.unit(unit_index).with_seed(seed).read({}).values for unit_index in (0, 1, 1, 2)
    ]
    are_units_deterministic = _are_equal(unit_0, clean) and _are_equal(unit_1, repeated_unit_1)
    assert_clause(are_units_deterministic, "unit 0 must equal this sensor, and each unit must be deterministic")
    are_units_distinct = not (_are_equal(unit_1, clean) or _are_equal(unit_1, unit_2))
    assert_clause(are_units_distinct, "units must have different signals")


def _build_profiles(kind_name: str, sensor: Sensor, profile: Profile | None) -> tuple[Profile, Profile]:
    """Return two profiles that `sensor` accepts. They differ in their length, and after their second phase."""
    __tracebackhide__ = True
    hint = "Pass a `profile` that it accepts, or profile=False if it takes none with these options."
    truth = sensor.truth
    if profile:
        truth = sensor.with_profile(profile).truth
    if truth.task == "regression" and truth.targets is not None:
        maxima = dict(zip(truth.names, np.nanmax(truth.targets, axis=0).tolist(), strict=True))
    elif profile:
        maxima = {name: max(max(phase[1:]) for phase in phases) for name, phases in profile.phases.items()}
    else:
        raise AssertionError(f"{kind_name} has no concentration as its target, so its quantities are unknown. {hint}")
    duration = _PHASE_ROW_COUNT * _compute_step_seconds(truth)
    short_profile, long_profile = (
        Profile({name: [(duration, factor * maximum) for factor in factors] for name, maximum in maxima.items()})
        for factors in ((0, 1, 0), (0, 1, 1, 0))
    )
    try:
        sensor.with_profile(short_profile)
    except SensorRobustError as error:
        raise AssertionError(f"{kind_name} refuses {short_profile!r}: {error} {hint}") from error
    return short_profile, long_profile


def _check_with_profile(
    kind_name: str, sensor: Sensor, reloaded_sensor: Sensor, profiles: tuple[Profile, Profile], level: float
) -> None:
    __tracebackhide__ = True
    label = f"{kind_name} with a profile"
    assert_clause = partial(_assert_clause, label)
    profile, other_profile = profiles
    default_signals = reloaded_sensor.read({})
    profile_sensor = sensor.with_profile(profile)
    assert_clause(_have_equal_signals(sensor, reloaded_sensor), "`with_profile` must leave the original untouched")
    signals, truth = profile_sensor.read({}), profile_sensor.truth
    is_same_device = profile_sensor.seed == sensor.seed and signals.channels == default_signals.channels
    assert_clause(is_same_device, "it must keep the seed and the channels")
    _check_sensor_instance(label, profile_sensor, reloaded_sensor.with_profile(profile), level)
    assert_clause(len(signals.get_sequence_starts()) == 1, "it must be one sequence")
    has_training_rows = truth.is_training is not None and truth.is_training.any()
    assert_clause(not has_training_rows and truth.trained_until is None, "no row may be training data")
    assert_clause(_follows_profile(truth, profile), "`truth` must have the duration and the values of the profile")
    other_sensor = sensor.with_profile(other_profile)
    is_replaced = _have_equal_signals(other_sensor.with_profile(profile), profile_sensor)
    assert_clause(is_replaced, "a second `with_profile` must replace the first")

    variants = [profile_sensor, other_sensor, sensor.with_profile(profile).with_seed(sensor.seed + 1)]
    try:
        default_unit = sensor.unit(1).with_seed(sensor.seed)
    except SensorRobustError:  # Raised by a sensor that has only one unit.
        pass
    else:
        unit = profile_sensor.unit(1).with_seed(sensor.seed)
        is_same_unit = _have_equal_signals(unit, default_unit.with_profile(profile))
        assert_clause(is_same_unit, "`with_profile(profile).unit(n)` must equal `unit(n).with_profile(profile)`")
        variants.append(unit)

    default_training = sensor.training()
    expected_training = default_training
    if sensor.truth.per_exposure and not truth.per_exposure:  # Exposures do not suit a model of continuous rows.
        expected_training = profile_sensor.training()
        has_same_form = expected_training is None or not expected_training.truth.per_exposure
        assert_clause(has_same_form, "`training()` must be continuous too, not one prediction per exposure")
    is_training_equal = all(_have_equal_signals(variant.training(), expected_training) for variant in variants[:2])
    assert_clause(is_training_equal, "`training()` must not depend on the profile")
    if default_training is not None:
        has_override = type(default_training).with_profile is not Sensor.with_profile
        assert_clause(has_override, "the sensor that `training()` returns must implement `with_profile` too")
        variants.append(default_training.with_profile(profile))
    is_span_equal = all(_are_equal(variant.read({}).span, default_signals.span) for variant in variants)
    assert_clause(is_span_equal, "`span` must be that without a profile, on every unit and seed and on `training()`")


def _check_profile_noise(
    kind: SensorKind, request: SensorRequest, sensor: Sensor, profiles: tuple[Profile, Profile]
) -> None:
    __tracebackhide__ = True
    assert_clause = partial(_assert_clause, f"{kind.name} with a profile")
    short_sensor, long_sensor = map(sensor.with_profile, profiles)
    signals = short_sensor.read({})
    # Half a phase before the profiles differ, in case the sensor's rows are not aligned with the phases.
    row_count = len(signals.values) // 2
    prefix, long_prefix = signals.values[:row_count], long_sensor.read({}).values[:row_count]
    is_prefix = np.allclose(prefix, long_prefix, rtol=1e-12, atol=1e-9 * signals.span.max(), equal_nan=True)
    assert_clause(is_prefix, "a row must not depend on later phases or the length; sample the noise row by row")

    other_seed = request.seed + 1
    reseeded_sensor = short_sensor.with_seed(other_seed)
    is_seed_used = _have_equal_signals(reseeded_sensor, sensor.with_profile(profiles[0]).with_seed(other_seed))
    has_noise = not _have_equal_signals(sensor, kind.load(replace(request, seed=other_seed)).with_seed(other_seed))
    if has_noise:
        is_seed_used &= not _have_equal_signals(reseeded_sensor, short_sensor)
    assert_clause(is_seed_used, "`with_seed` must change the noise; draw it from self.seed in each read")


def _follows_profile(truth: Truth, profile: Profile) -> bool:
    if truth.time is None:
        return False
    columns = profile.sample(_compute_step_seconds(truth), dict.fromkeys(profile.phases, 0))
    if any(len(column) != len(truth.time) for column in columns.values()):
        return False
    if truth.task != "regression" or truth.targets is None:
        return True
    targets = dict(zip(truth.names, truth.targets.T, strict=True))
    return all(np.allclose(targets[name], columns[name]) for name in targets.keys() & columns.keys())


def _compute_step_seconds(truth: Truth) -> float:
    if truth.time is None or len(truth.time) < 2:
        return 1.0
    steps = np.diff(truth.time)
    if steps.dtype.kind == "m":
        steps = steps / np.timedelta64(1, "s")
    return float(np.median(steps))


def _have_equal_signals(left: Sensor | None, right: Sensor | None) -> bool:
    if left is None or right is None:
        return left is right
    return _are_equal(left.read({}).values, right.read({}).values)


def _assert_clause(name: str, condition: object, clause: str) -> None:
    __tracebackhide__ = True
    if not condition:
        raise AssertionError(f"{name} breaks the contract: {clause}.")


def _are_equal(left: Any, right: Any) -> bool:
    return np.array_equal(left, right, equal_nan=True)


def _are_close(actual: Floats, expected: Floats) -> bool:
    return np.allclose(actual, expected, rtol=1e-12, atol=0, equal_nan=True)


def _build_channel() -> Channel:
    """Build a noisy sinusoid with two segments, three missing values and the humidity covariate "RH"."""
    time = np.arange(_ROW_COUNT, dtype=float)
    values = 100 + 20 * np.sin(time / 9) + np.random.default_rng(0).normal(size=_ROW_COUNT)
    values[[17, 18, 150]] = np.nan
    return Channel(
        name="R0",
        values=values,
        training_span=40.0,
        baseline=80.0,
        starts=np.array([0, _ROW_COUNT // 2]),
        covariates={"RH": 50 + 10 * np.cos(time / 30)},
    )
