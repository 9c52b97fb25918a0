"""The specs, models, sensors and evaluations of one run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from ..._bench.spec import Spec
from ..._loading.sensors import build_sensor
from ..._pipeline.evaluator import Evaluator
from ..._pipeline.thread_pool import set_process_count
from ..._process.recipes import complete_model
from ..._types.cache import LRUCache
from ..._types.model import Model
from ..._types.sensor import Sensor
from ..._verdict.reference_report import ReferenceReport
from ..options import LOCAL_WORKER_COUNT_KEY, OPTIONS
from .models import ModelCache
from .specs import SpecCache

_CACHE_SIZE = 8  # For sensors and for evaluators: a run over hundreds of recordings must not hold them all.
_RUN_CONTEXT = pytest.StashKey["RunContext"]()


def get_run_context(config: pytest.Config) -> RunContext:
    if _RUN_CONTEXT not in config.stash:
        config.stash[_RUN_CONTEXT] = RunContext(config)
    return config.stash[_RUN_CONTEXT]


class RunContext:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.options = config.stash[OPTIONS]
        self.specs = SpecCache(config, self.options)
        self.models = ModelCache(self.options, self.specs)
        self._sensors = LRUCache[Sensor](_CACHE_SIZE)
        self._evaluators = LRUCache[Evaluator](_CACHE_SIZE)
        self.reference_report = None
        if self.options.reference_report_path:
            self.reference_report = ReferenceReport(self.options.reference_report_path, self.options.seed)
        set_process_count(getattr(config, "workerinput", {}).get(LOCAL_WORKER_COUNT_KEY, 1))

    def get_spec_sensor(self, spec: Spec | None) -> Sensor:
        """Return the sensor of `spec`, or the default sensor if `spec` is None."""
        if spec is None:
            return self.get_sensor({}, self.config.rootpath)
        return self.get_sensor(spec.sensor, spec.path.parent)

    def get_sensor(self, sensor_table: Mapping[str, Any], base_directory: Path) -> Sensor:
        def create_sensor() -> Sensor:
            return build_sensor(sensor_table, base_directory, self.options.seed)

        # Not cached: a DataFrame or a function may change between calls while its repr stays the same.
        if any(callable(value) or hasattr(value, "shape") for value in sensor_table.values()):
            return create_sensor()
        return self._sensors.get((base_directory, repr(sensor_table)), create_sensor)

    def get_evaluator(self, model: Model, sensor: Sensor) -> Evaluator:
        # The evaluator keeps `sensor` alive, so its id is not reused while it is cached.
        return self._evaluators.get((model, id(sensor)), lambda: Evaluator(complete_model(model, sensor), sensor))
