"""A simulated graphene ozone sensor, after Schober et al., Chemosensors 10(5), 152 (2022). PYTEST_DONT_REWRITE"""

from pytest_sensorrobust.plugin_api import Extension, SensorKind, deferred, hookimpl


@hookimpl
def sensorrobust_extensions() -> list[Extension]:
    return [
        SensorKind(
            name="graphene",
            summary="A simulated three-channel graphene ozone sensor with a pulsed heater",
            load=deferred("sensorrobust_graphene.sensor:load_graphene_sensor"),
        )
    ]
