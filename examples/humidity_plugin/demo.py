"""A model for the sensor in humid.sensor.toml."""


def model(inputs):
    return inputs[:, 0] / 2
