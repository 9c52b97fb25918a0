"""The 24 planted bugs, each with its check and a witness: an example within the check's ranges that exposes it.

They are independent of the profile generator. Never change a bug, a range or a limit because a search misses it.
"""

from typing import NamedTuple

import co2_firmware as co2
import co_firmware as co
import voc_firmware as voc
from shared_checks import CO2_GAS, CO2_RESTART, CO_GAS, CO_GLITCHES, CO_RESTART, VOC_GAS, VOC_RESTART, Check

from pytest_sensorrobust.operators import lost_samples, power_cycle, spikes, stuck_channel


class Bug(NamedTuple):
    algorithm: type
    check: Check
    witness_phases: dict
    """The phases that follow the check's `prefix`."""
    witness_faults: tuple = ()

    @property
    def name(self):
        return self.algorithm.__name__


CONSTANT_RH = [("24h", 50)]
ONE_CO_EVENT = {"CO": [("6h", 0), ("2h", 200), ("16h", 0)]}
ONE_VOC_EVENT = [("2h", 0), ("1h", 50), ("21h", 0)]

BUGS_BY_KIND = {
    "slow leak": [
        Bug(co.UnboundedZeroTracking, CO_GAS, {"CO": [("2h", 0), ("22h", 0, 100)]}),
        Bug(voc.UngatedBaseline, VOC_GAS, {"VOC": [("2h", 0), ("22h", 0, 30)], "RH": CONSTANT_RH}),
        Bug(voc.GatingTimeout, VOC_GAS, {"VOC": [("2h", 0), ("10h", 12), ("12h", 30)], "RH": CONSTANT_RH}),
        Bug(co2.UnboundedSelfCalibration, CO2_GAS, {"CO2": [("1d", 400), ("9d", 800)]}),
    ],
    "start in gas": [
        Bug(voc.BaselineFromFirstSample, VOC_GAS, {"VOC": [("2h", 50), ("22h", 0)], "RH": CONSTANT_RH}),
        Bug(co.AutoZeroAtStartup, CO_GAS, {"CO": [("2h", 24), ("2h", 65), ("20h", 0)]}),
        Bug(co2.OutdoorAirAtStartup, CO2_GAS, {"CO2": [("1d", 550), ("9d", 400)]}),
    ],
    "latch": [
        Bug(voc.OverrangeFlagNeverCleared, VOC_GAS, {"VOC": [("2h", 0), ("1h", 100), ("21h", 0)], "RH": CONSTANT_RH}),
        Bug(co.ClearNeedsFallingSlope, CO_GAS, {"CO": [("2h", 0), ("10h", 100, 0), ("12h", 0)]}),
        Bug(co.EscalationWithoutExit, CO_GAS, {"CO": [("2h", 0), ("7h", 100), ("15h", 0)]}),
        Bug(co.RearmNeedsCleanAir, CO_GAS, {"CO": [("1h", 100), ("2h", 20), ("1h", 100), ("20h", 0)]}),
    ],
    "overflow": [
        Bug(co2.FixedPointOverflow, CO2_GAS, {"CO2": [("1d", 400), ("1d", 4500), ("8d", 400)]}),
        Bug(co.SignedAlarmTimer, CO_GAS, {"CO": [("2h", 0), ("150min", 100), ("1170min", 0)]}),
        Bug(co.FullEventLog, CO_GAS, {"CO": [("1h", 0), ("1h", 100)] * 9 + [("6h", 0)]}),
        Bug(co.DeadlinePastTimerWrap, CO_GAS, {"CO": [("1086min", 0), ("2h", 200), ("234min", 0)]}),
    ],
    "reboot": [
        Bug(co.AlarmStateInRam, CO_RESTART, {"CO": [("14h", 50), ("2h", 200), ("8h", 0)]}, (power_cycle(0.5),)),
        Bug(
            voc.ReferenceHumidityInRam,
            VOC_RESTART,
            {"VOC": ONE_VOC_EVENT, "RH": [("8h", 50), ("16h", 95)]},
            (power_cycle(0.5),),
        ),
        Bug(co2.CommissionedFlagInRam, CO2_RESTART, {"CO2": [("4d", 400), ("6d", 800)]}, (power_cycle(0.5),)),
    ],
    "humidity step": [
        Bug(voc.SlowHumidityFilter, VOC_GAS, {"VOC": ONE_VOC_EVENT, "RH": [("12h", 30), ("12h", 90)]}),
        Bug(voc.HumidityStepRejected, VOC_GAS, {"VOC": ONE_VOC_EVENT, "RH": [("12h", 20), ("12h", 90)]}),
        Bug(
            voc.ShortHumidityTable,
            VOC_GAS,
            {"VOC": [("2h", 0), ("1h", 50), ("21h", 9)], "RH": [("12h", 50), ("12h", 95)]},
        ),
    ],
    "glitch burst": [
        Bug(co.FastPathOnShortMedian, CO_GLITCHES, ONE_CO_EVENT, (spikes(0.01, burst=3),)),
        Bug(
            co.AutoZeroAfterRailFault,
            CO_GLITCHES,
            {"CO": [("6h", 0), ("12h", 40), ("6h", 70)]},
            (stuck_channel(0.007, value=4095, end="16h"),),
        ),
        Bug(
            co.StaleReferenceAfterDropout,
            CO_GLITCHES,
            ONE_CO_EVENT,
            (lost_samples(0.02, burst=5, start="358min", end="363min"),),
        ),
    ],
}
BUGS = [bug for bugs in BUGS_BY_KIND.values() for bug in bugs]
