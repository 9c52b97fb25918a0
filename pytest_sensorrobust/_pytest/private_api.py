"""Uses of private names of pytest or Hypothesis, besides those in `given_tests`. A test fails if one changes."""

from collections.abc import Callable
from typing import Any

import pytest


def get_fixture_functions(item: pytest.Item) -> dict[str, Callable[..., Any]]:
    """Return the function that supplies each fixture of `item`, by fixture name."""
    definitions_by_name = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return {name: definitions[-1].func for name, definitions in definitions_by_name.items()}


def get_raw_ini_values(config: pytest.Config) -> dict[str, Any]:
    """Return the ini values without type conversion, including those of unknown keys."""
    return {key: entry.value for key, entry in config._inicfg.items()}


def read_ini_file_value(config: pytest.Config, key: str) -> Any:
    """Return the value of `key` in the ini file, ignoring `-o` overrides, or None if it is not set."""
    from _pytest.config.findpaths import load_config_dict_from_file

    if config.inipath is None:
        return None
    entries = load_config_dict_from_file(config.inipath) or {}
    if key not in entries:
        return None
    return entries[key].value


def get_given_arguments(test: Any) -> tuple[int, dict[str, Any]] | None:
    """Return the `max_examples` of a `@given` test and its strategies by argument name, or None for another test."""
    test_settings = getattr(test, "_hypothesis_internal_use_settings", None)
    if test_settings is None or not hasattr(test, "hypothesis"):
        return None
    return test_settings.max_examples, test.hypothesis._given_kwargs


def get_number_bounds(strategy: Any) -> tuple[Any, Any]:
    """Return the bounds of Hypothesis's `floats` or `integers`. Each is None if `strategy` has no such bound."""
    from hypothesis.strategies._internal.lazy import unwrap_strategies
    from hypothesis.strategies._internal.numbers import FloatStrategy, IntegersStrategy

    strategy = unwrap_strategies(strategy)  # type: ignore[no-untyped-call]
    if isinstance(strategy, FloatStrategy):
        return strategy.min_value, strategy.max_value
    if isinstance(strategy, IntegersStrategy):
        return strategy.start, strategy.end
    return None, None


def adjust_hypothesis_settings(test: Any) -> None:
    """Change the settings of `test` alone, so that `@given` works with a bench without a `@settings` decorator."""
    from hypothesis import HealthCheck, Phase, settings

    # A bench only records, so examples may share it. A test method runs once for each model, on a new instance.
    suppressed_checks = HealthCheck.function_scoped_fixture, HealthCheck.differing_executors, HealthCheck.too_slow
    function = getattr(test, "__func__", test)
    test_settings = getattr(function, "_hypothesis_internal_use_settings", None)
    if test_settings is None:
        return
    assert settings.default is not None
    deadline = test_settings.deadline
    if deadline == settings.default.deadline:  # The first example loads and probes the model, which is slow.
        deadline = None
    function._hypothesis_internal_use_settings = settings(
        test_settings,
        deadline=deadline,
        suppress_health_check={*test_settings.suppress_health_check, *suppressed_checks},
        # The explain phase costs well over 100 additional evaluations.
        phases=[phase for phase in test_settings.phases if phase is not Phase.explain],
    )
