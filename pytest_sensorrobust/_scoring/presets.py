"""Published performance targets for air sensors, as limits in the target's unit. All apply to hourly means.

The US EPA's are from USEPA/sensortoolkit. Those of CEN/TS 17660-1 are from open-source implementations of its field
test, not from the standard itself; docs/limits.md names them.
"""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from .._metrics.uncertainty import UncertaintyOptions, validate_reference_sd
from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.signals import Truth

PRESET_AVERAGE = "1h"
PRESET_COMPLETENESS = 0.75
_GRAMS_PER_MOLE = {"o3": 47.997, "no2": 46.005, "so2": 64.066, "co": 28.010}
_EPA_LITRES_PER_MOLE = 24.465  # At 25 °C and 1 atm.
_CEN_LITRES_PER_MOLE = 24.055  # At 20 °C and 1 atm.
_CEN_SLOPE_RANGES = ((0.78, 1.29), (0.60, 1.67), (0.43, 2.33))
_CEN_DATA_CAPTURES = (0.9, 0.5, 0.5)  # The sources give none for class 3, which could then pass on a few hours.


@dataclass(frozen=True, kw_only=True)
class Preset:
    """The limits of one preset, and the data that it requires."""

    ratio_bounds: Mapping[str, float]
    """The limits that have no unit, by key."""
    concentration_bounds: Mapping[str, float]
    """The limits in `concentration_unit`, by key."""
    concentration_unit: str
    micrograms_per_ppb: float
    campaign_days: int
    data_capture: float
    """The fraction of the hours that must be scored."""
    limit_value: float | None = None
    """For a CEN class: the concentration of the expanded uncertainty, in `concentration_unit`."""

    @property
    def is_cen(self) -> bool:
        return self.limit_value is not None

    @property
    def min_hours(self) -> int:
        return round(24 * self.campaign_days * self.data_capture)


def _build_epa_preset(
    gas: str, *, slope_tolerance: float, intercept: float, pearson_r2: float, rmse: float, precision_sd: float = 5
) -> Preset:
    return Preset(
        ratio_bounds={
            "min_slope": 1 - slope_tolerance,
            "max_slope": 1 + slope_tolerance,
            "min_pearson_r2": pearson_r2,
            "max_precision_cv": 30,
        },
        concentration_bounds={
            "min_intercept": -intercept,
            "max_intercept": intercept,
            "max_rmse": rmse,
            "max_precision_sd": precision_sd,
        },
        concentration_unit="ppb",
        micrograms_per_ppb=_GRAMS_PER_MOLE[gas] / _EPA_LITRES_PER_MOLE,
        campaign_days=30,
        data_capture=0.75,
    )


type _ByClass = tuple[float, float, float]


def _build_cen_presets(
    gas: str, *, limit_value: float, uncertainty: _ByClass, between_unit_sd: _ByClass, intercept: _ByClass
) -> dict[str, Preset]:
    presets = {}
    for index, (min_slope, max_slope) in enumerate(_CEN_SLOPE_RANGES):
        presets[f"cen-{gas}-class{index + 1}"] = Preset(
            ratio_bounds={
                "max_expanded_uncertainty": uncertainty[index],
                "min_slope": min_slope,
                "max_slope": max_slope,
            },
            concentration_bounds={
                "min_intercept": -intercept[index],
                "max_intercept": intercept[index],
                "max_between_unit_sd": between_unit_sd[index],
            },
            concentration_unit="ug/m3",
            micrograms_per_ppb=round(_GRAMS_PER_MOLE[gas] / _CEN_LITRES_PER_MOLE, 4),
            campaign_days=40,
            data_capture=_CEN_DATA_CAPTURES[index],
            limit_value=limit_value,
        )
    return presets


_PRESETS = {
    "epa-o3": _build_epa_preset("o3", slope_tolerance=0.2, intercept=5, pearson_r2=0.8, rmse=5),
    "epa-no2": _build_epa_preset("no2", slope_tolerance=0.35, intercept=5, pearson_r2=0.7, rmse=15),
    "epa-so2": _build_epa_preset("so2", slope_tolerance=0.35, intercept=5, pearson_r2=0.7, rmse=15),
    "epa-co": _build_epa_preset("co", slope_tolerance=0.2, intercept=50, pearson_r2=0.8, rmse=150, precision_sd=20),
    **_build_cen_presets(
        "no2", limit_value=200, uncertainty=(25, 75, 200), between_unit_sd=(7.6, 15, 31), intercept=(9.8, 19, 33)
    ),
    **_build_cen_presets(
        "o3", limit_value=120, uncertainty=(30, 75, 200), between_unit_sd=(8, 12, 24), intercept=(9.8, 19, 33)
    ),
    **_build_cen_presets(
        "co", limit_value=10_000, uncertainty=(25, 75, 200), between_unit_sd=(58, 116, 232), intercept=(180, 250, 400)
    ),
}


@dataclass(frozen=True)
class PresetUncertainty:
    """The `uncertainty` of a CEN preset. Its `at` depends on the target's unit, which the parser does not know."""

    preset: str
    reference_sd: float = 0.0

    def __post_init__(self) -> None:
        validate_reference_sd(self.reference_sd)

    def build_options(self, truth: Truth) -> UncertaintyOptions:
        limit_value = _PRESETS[self.preset].limit_value
        assert limit_value is not None
        return UncertaintyOptions(limit_value * _compute_unit_scale(self.preset, truth), self.reference_sd)


def get_preset(name: str) -> Preset:
    """Raise if `name` is not a preset, and suggest the closest name."""
    if name not in _PRESETS:
        raise build_unknown_name_error("preset", name, _PRESETS)
    return _PRESETS[name]


def build_preset_limits(name: str, truth: Truth) -> dict[str, float]:
    """Return the bounds of the preset `name`, by key. `max_precision_cv` is an alternative to `max_precision_sd`."""
    preset = _PRESETS[name]
    scale = _compute_unit_scale(name, truth)
    bounds = {**preset.ratio_bounds, **{key: bound * scale for key, bound in preset.concentration_bounds.items()}}
    return {key: round(bound, 9) for key, bound in bounds.items()}


def _compute_unit_scale(name: str, truth: Truth) -> float:
    """Return the factor from the unit of the preset `name` to that of the only target."""
    preset = _PRESETS[name]
    if len(truth.names) != 1:
        raise SensorRobustError(
            f"preset = {name!r} requires exactly one `target`, got {list(truth.names)}. Use a spec with one gas."
        )
    scale_by_unit = {
        "ppb": 1.0,
        "ppm": 1e-3,
        "μg/m3": preset.micrograms_per_ppb,
        "ug/m3": preset.micrograms_per_ppb,
        "mg/m3": preset.micrograms_per_ppb / 1000,
    }
    if truth.target_unit is None:
        raise SensorRobustError(
            f"preset = {name!r} requires `target_unit`, which is not set. "
            "Set it in [sensor] to ppb, ppm, ug/m3 or mg/m3."
        )
    target_unit = unicodedata.normalize("NFKC", truth.target_unit).lower().replace("^", "").removesuffix("v")
    if target_unit not in scale_by_unit:
        raise build_unknown_name_error("target_unit", truth.target_unit, scale_by_unit, where=f"the preset {name}")
    return scale_by_unit[target_unit] / scale_by_unit[preset.concentration_unit]


def list_uncovered_requirements(
    name: str, unit_count: int, *, are_units_real: bool, explicit_keys: Collection[str]
) -> list[str]:
    """List the parts of its protocol that the preset `name` does not check beside the limits `explicit_keys`."""
    preset = _PRESETS[name]
    is_uncovered_by_part = {
        "precision between units": unit_count < 2,
        "three real units side by side": unit_count < 3 or not are_units_real,
        f"{preset.campaign_days} days of data, which `min_rows` replaces": "min_rows" in explicit_keys,
        "the data capture, which `min_coverage` replaces": preset.is_cen and "min_coverage" in explicit_keys,
        "the choice of sites, seasons and reference analyser": True,
        "the range of concentrations": preset.is_cen,
        "the laboratory tests": True,
    }
    return [part for part, is_uncovered in is_uncovered_by_part.items() if is_uncovered]
