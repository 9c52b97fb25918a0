import pytest

from pytest_sensorrobust import SensorRobustError, load_sensor


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write_file(data_directory):
    def write_file(name, content):
        path = data_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def load_recording(write_file):
    """Load a recording with the channel `a`, first writing `content` to the file `name` if it is given."""

    def load_recording(content=None, name="log.csv", **options):
        if content is not None:
            write_file(name, content)
            options["path"] = name
        return load_sensor("recording", **{"channels": "a", **options})

    return load_recording


@pytest.fixture
def get_error_message(load_recording):
    """Return the message of the error that loading a recording with these arguments raises."""

    def get_error_message(*arguments, **options):
        with pytest.raises(SensorRobustError) as error:
            load_recording(*arguments, **options)
        return str(error.value)

    return get_error_message
