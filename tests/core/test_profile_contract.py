"""`check_sensor` detects a violation of each clause on `with_profile`."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from pytest_sensorrobust import Profile
from pytest_sensorrobust.plugin_api import Sensor, SensorKind, Signals, Truth
from pytest_sensorrobust.testing import check_sensor

DEFAULT_PROFILE = Profile({"CO": [(10, 0), (10, 5)]})
TRAINING_PROFILE = Profile({"CO": [(30, 0, 9)]})


@dataclass(eq=False)
class Pellistor(Sensor):
    """Satisfies the contract, unless `defect` names a violation."""

    defect: str | None
    profile: Profile = DEFAULT_PROFILE
    unit_index: int = 0
    seed: int = 0
    name = "pellistor"
    device_operators = frozenset({"site_blocking"})

    def __post_init__(self):
        self.ppm = self.profile.sample(1, {"CO": 0})["CO"]
        self.initial_seed = self.seed
        self.truth = Truth(
            names=("CO",),
            targets=self.ppm + self.has_defect("wrong_targets"),
            time=np.arange(float(len(self.ppm))),
            is_training=np.full(len(self.ppm), self.has_defect("training_rows")),
            per_exposure=self.defect == "training_exposures" and not self.has_custom_profile,
        )

    @property
    def has_custom_profile(self):
        return self.profile not in (DEFAULT_PROFILE, TRAINING_PROFILE)

    def has_defect(self, name):
        return self.defect == name and self.has_custom_profile

    def read(self, device):
        rng = np.random.default_rng(self.initial_seed if self.has_defect("stale_seed") else self.seed)
        noise = rng.normal(0, 0.1, (len(self.ppm), 2))
        if self.has_defect("channel_major_noise"):
            noise = noise.reshape(2, -1).T
        if self.has_defect("ignored_operator"):
            device = {}
        span = np.full(2, 9.0) + self.has_defect("span") + self.has_defect("unit_span") * self.unit_index
        if self.has_defect("seed_span"):
            span *= self.seed
        return Signals(
            channels=("a", "c") if self.has_defect("channels") else ("a", "b"),
            values=self.ppm[:, None] * (1 + self.unit_index) * (1 - device.get("site_blocking", 0)) + noise,
            span=span,
            starts=np.array([0, 5] if self.has_defect("two_sequences") else [0]),
        )

    def with_profile(self, profile):
        if self.has_defect("appended"):
            profile = self.profile + profile
        sensor = replace(self, profile=profile)
        if self.defect == "mutation":
            self.ppm = sensor.ppm
        if self.defect == "lost_seed":
            sensor.seed = 0
        if self.defect == "lost_unit":
            sensor.unit_index = 0
        return sensor

    def unit(self, number):
        if number and self.defect == "lost_profile":
            return replace(self, unit_index=number, profile=DEFAULT_PROFILE)
        return replace(self, unit_index=number)

    def training(self):
        if self.has_defect("training"):
            return self
        sensor_class = FixedPellistor if self.defect == "fixed_training" else Pellistor
        return sensor_class(self.defect, TRAINING_PROFILE)


class FixedPellistor(Pellistor):
    with_profile = Sensor.with_profile


def build_kind(defect):
    return SensorKind(name="pellistor", summary="", load=lambda request: Pellistor(defect))


@pytest.mark.parametrize("options", [{}, {"profile": {"CO": [["1min", 3]]}}])
def test_conforming_sensor_passes(options):
    assert check_sensor(build_kind(None), **options) is None


@pytest.mark.parametrize(
    ("defect", "clause"),
    [
        ("mutation", "leave the original untouched"),
        ("lost_seed", "keep the seed and the channels"),
        ("channels", "keep the seed and the channels"),
        ("ignored_operator", "site_blocking at 0.2 must change something"),
        ("two_sequences", "one sequence"),
        ("training_rows", "no row may be training data"),
        ("wrong_targets", "the values of the profile"),
        ("appended", "must replace the first"),
        ("lost_unit", r"must equal `unit\(n\)"),
        ("lost_profile", r"must equal `unit\(n\)"),
        ("training", "must not depend on the profile"),
        ("training_exposures", "must be continuous too"),
        ("fixed_training", "must implement `with_profile` too"),
        ("span", "`span` must be that without a profile"),
        ("unit_span", "`span` must be that without a profile"),
        ("seed_span", "`span` must be that without a profile"),
        ("channel_major_noise", "later phases or the length"),
        ("stale_seed", "`with_seed` must change the noise"),
    ],
)
def test_check_sensor_detects_profile_contract_violation(defect, clause):
    with pytest.raises(AssertionError, match=f"pellistor with a profile breaks the contract: .*{clause}"):
        check_sensor(build_kind(defect))
    check_sensor(build_kind(defect), profile=False)


def test_classification_sensor_requires_explicit_profile():
    def load_classifier(request):
        sensor = Pellistor(None)
        sensor.truth = replace(sensor.truth, task="classification", targets=np.full(20, "air"))
        return sensor

    kind = SensorKind(name="pellistor", summary="", load=load_classifier)
    with pytest.raises(AssertionError, match="Pass a `profile`"):
        check_sensor(kind)
    check_sensor(kind, profile={"CO": [["1min", 3]]})
