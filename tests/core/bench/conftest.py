import pytest

from pytest_sensorrobust._bench.spec import read_spec


@pytest.fixture(scope="module")
def parse_spec(tmp_path_factory):
    """A function that writes text or bytes to a spec file, and returns the parsed spec."""
    path = tmp_path_factory.mktemp("spec") / "x.sensor.toml"

    def write_and_read_spec(content):
        if isinstance(content, str):
            content = content.encode()
        path.write_bytes(content)
        return read_spec(path)

    return write_and_read_spec
