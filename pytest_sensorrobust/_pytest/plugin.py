"""The pytest entry point. Every project that has the package installed imports it, so it imports nothing heavy."""

from collections.abc import Generator
from pathlib import Path

import pytest

from . import fixtures, options
from .hooks import GatePlugin
from .old_reports import remove_old_reports
from .options import OPTIONS


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    options.add_options(parser)
    pluginmanager.register(fixtures, "sensorrobust-fixtures")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Generator[None, object, object]:
    # Before any conftest can fail, so that no older report outlives a run that crashes.
    try:
        options.validate_space_separated_paths(early_config, args)
    finally:
        remove_old_reports(early_config, early_config.known_args_namespace)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "sensorrobust(spec=None): checks a sensor model; `spec` binds the fixtures to that spec's model and sensor",
    )
    remove_old_reports(config, config.option)  # Again, in case a conftest loaded this plugin.
    options.validate_ini_keys(config)
    config.stash[OPTIONS] = options.read_options(config, config.option)
    config.pluginmanager.register(GatePlugin(config, config.stash[OPTIONS]), "sensorrobust-gate")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.lower().endswith(options.SPEC_SUFFIX):
        return None
    from .spec_items import SpecFile

    return SpecFile.from_spec_path(file_path, parent)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "_sensor_model_name" not in metafunc.fixturenames:
        return
    model_names = list(metafunc.config.stash[OPTIONS].models)
    if len(model_names) > 1:
        metafunc.parametrize("_sensor_model_name", model_names, indirect=True)
