"""A sensor that is simulated from the figures on its data sheet. PYTEST_DONT_REWRITE"""

from collections.abc import Iterable

from pytest_sensorrobust.plugin_api import Extension, SensorKind, deferred, hookimpl


@hookimpl
def sensorrobust_extensions() -> Iterable[Extension]:
    return (
        SensorKind(
            name="datasheet",
            summary="A sensor simulated from its baseline, sensitivities, response time and noise",
            load=deferred("sensorrobust_datasheet.sensor:load_datasheet_sensor"),
        ),
    )
