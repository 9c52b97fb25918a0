"""The sensors, and the checks that a user would write for them without knowing any bug."""

from dataclasses import dataclass, replace
from functools import cached_property

from co2_firmware import Co2Monitor
from co_firmware import CoAlarm
from voc_firmware import VocDetector

from pytest_sensorrobust import Bench, Profile, load_model, load_sensor


@dataclass(frozen=True, eq=False)
class Check:
    """`sensor_table`, `perturb`, `limits` and `options` have the keys of a spec."""

    name: str
    corrected_algorithm: type
    sensor_table: dict
    ranges: dict
    duration_minutes: int
    min_phase_minutes: int
    perturb: dict
    limits: dict
    options: dict
    prefix: dict | None = None

    @cached_property
    def sensor(self):
        return load_sensor(**self.sensor_table)

    @property
    def profile_options(self):
        return {"duration": f"{self.duration_minutes}min", "min_phase": f"{self.min_phase_minutes}min"}

    def build_bench(self, algorithm, **model_options):
        return Bench(load_model(algorithm, window="full", **model_options), self.sensor)

    def build_profile(self, phases):
        if self.prefix:
            return Profile(self.prefix) + Profile(phases)
        return Profile(phases)

    def assert_limits(self, bench, profile=None, faults=()):
        bench.evaluate(*faults, profile=profile).require(**self.limits, **self.options)


# Each default profile is a chamber test: clean air first, and between the exposures.
# fmt: off
CO_SENSOR = {
    "kind": "datasheet", "step": "1min", "target": "CO",
    "channel": {"counts": {"baseline": 400, "sensitivity": {"CO": 3}, "t90": "1min", "noise": 1}},
    "profile": {"CO": [
        ["2h", 0], ["2h", 25], ["3h", 0], ["90min", 70], ["270min", 0], ["1h", 150], ["4h", 0], ["1h", 400], ["5h", 0],
    ]},
}
VOC_SENSOR = {
    "kind": "datasheet", "step": "1min", "target": "VOC", "covariates": ["RH"],
    "channel": {"kilohms": {
        "baseline": 200, "exponent": 0.5, "sensitivity": {"VOC": 0.1, "RH": -0.012}, "reference": {"RH": 50},
        "t90": "1min", "noise": 0.2,
    }},
    "profile": {
        "VOC": [["2h", 0], ["1h", 8], ["3h", 0], ["1h", 25], ["5h", 0], ["1h", 50], ["6h", 0], ["1h", 25], ["4h", 0]],
        "RH": [["9h", 50], ["6h", 70], ["2h", 50], ["7h", 30]],
    },
}
CO2_SENSOR = {  # The sensor settles within one step, so it has no `t90`.
    "kind": "datasheet", "step": "10min", "target": "CO2",
    "channel": {"raw_ppm": {"sensitivity": {"CO2": 1}, "noise": 3}},
    "profile": {"CO2": [["8h", 400], ["4h", 1000], ["4h", 2000], ["8h", 400]] * 10},
}
# fmt: on

RESTART = {"power_cycle": {"range": [0, 1]}}

CO_GAS = Check(
    name="co_gas",
    corrected_algorithm=CoAlarm,
    sensor_table=CO_SENSOR,
    ranges={"CO": [0, 1000]},
    duration_minutes=1440,
    min_phase_minutes=2,
    perturb={
        "additive_drift": {"range": [-0.0075, 0.0075], "shape": "ramp"},  # 3 ppm
        "multiplicative_drift": {"range": [-0.05, 0.05], "shape": "step"},
    },
    limits={"max_missed_events": 0, "max_time_to_alarm": "40min", "max_false_alarms_per_day": 0},
    options={"alarm": {"above": 60, "at": 45, "quiet_below": 25, "min_duration": "45min", "grace": "40min"}},
)
# A device is commissioned in clean air, and may restart at any later time.
CO_RESTART = replace(CO_GAS, name="co_restart", perturb=RESTART, prefix={"CO": [["1h", 0]]})
CO_GLITCHES = replace(
    CO_GAS,
    name="co_glitches",
    perturb={
        "lost_samples": {"range": [0, 0.02], "burst": 5, "timed": True},
        "spikes": {"range": [0, 0.01], "burst": 3, "timed": True},
        "stuck_channel": {"range": [0, 0.007], "value": 4095, "timed": True},  # Up to 11 minutes.
    },
)

VOC_GAS = Check(
    name="voc_gas",
    corrected_algorithm=VocDetector,
    sensor_table=VOC_SENSOR,
    ranges={"VOC": [0, 100], "RH": [10, 95]},
    duration_minutes=1440,
    min_phase_minutes=2,
    perturb={"additive_drift": {"range": [-0.005, 0.005], "shape": "ramp"}},
    limits={"max_missed_events": 0, "max_time_to_alarm": "15min", "max_false_alarms_per_day": 0},
    options={
        "alarm": {"above": 20, "at": 15, "quiet_below": 10, "hold": "2min", "min_duration": "20min", "grace": "15min"}
    },
)
VOC_RESTART = replace(VOC_GAS, name="voc_restart", perturb=RESTART, prefix={"VOC": [["1h", 0]], "RH": [["1h", 50]]})

CO2_GAS = Check(
    name="co2_gas",
    corrected_algorithm=Co2Monitor,
    sensor_table=CO2_SENSOR,
    ranges={"CO2": [400, 5000]},
    duration_minutes=14400,
    min_phase_minutes=30,
    perturb={"additive_drift": {"range": [-0.02, 0.02], "shape": "ramp"}},  # 32 ppm
    limits={"max_peak_error": 100},
    options={},
)
CO2_RESTART = replace(CO2_GAS, name="co2_restart", perturb=RESTART, prefix={"CO2": [["6h", 400]]})

CHECKS = (CO_GAS, CO_RESTART, CO_GLITCHES, VOC_GAS, VOC_RESTART, CO2_GAS, CO2_RESTART)
