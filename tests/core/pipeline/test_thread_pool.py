import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pytest_sensorrobust import Bench, SensorRobustError, load_sensor
from pytest_sensorrobust._pipeline import evaluator, inference, thread_pool
from pytest_sensorrobust._types.cache import LRUCache
from pytest_sensorrobust.operators import additive_drift
from pytest_sensorrobust.plugin_api import Predictor


def test_predictions_do_not_depend_on_thread_count(reference_lstm, monkeypatch):
    predictions_by_run = []
    for thread_count in (1, 3):
        monkeypatch.setattr(thread_pool, "get_thread_count", lambda thread_count=thread_count: thread_count)
        bench = Bench(reference_lstm, load_sensor())
        predictions_by_run.append([result.predictions for result in bench.sweep(additive_drift, 0, 0.1, steps=3)])
    assert np.array_equal(*predictions_by_run)


def test_user_callable_runs_on_calling_thread(make_bench, monkeypatch):
    monkeypatch.setattr(inference, "_ROWS_PER_SERIAL_BATCH", 100)
    thread_ids = set()
    bench = make_bench(lambda inputs: thread_ids.add(threading.get_ident()) or inputs[:, 0], range(1001))
    assert bench.sweep(additive_drift, 0, 0.2, steps=3).mae == pytest.approx([0, 100, 200])
    assert thread_ids == {threading.get_ident()}


def test_thread_settings_are_restored_after_evaluation(reference_lstm):
    import torch

    def get_thread_settings():
        return torch.get_num_threads(), [library["num_threads"] for library in threadpool_info()]

    bench = Bench(reference_lstm, load_sensor())
    with threadpool_limits(2):
        initial_settings = get_thread_settings()
        bench.evaluate(additive_drift(0.1))
        assert get_thread_settings() == initial_settings


def test_no_batch_is_running_after_model_error(make_bench, monkeypatch):
    monkeypatch.setattr(thread_pool, "get_thread_count", lambda: 2)
    running_batches = []

    class FailingPredictor(Predictor):
        thread_safe = True

        def predict(self, inputs):
            if inputs.min() < 0:
                raise ValueError("negative")
            running_batches.append(1)
            time.sleep(0.002)
            running_batches.pop()
            return inputs[:, 0]

    with pytest.raises(SensorRobustError, match="negative"):
        make_bench(FailingPredictor(), range(60_000)).sweep(additive_drift, -0.01, 0.1)
    assert not running_batches


def test_thread_count_divides_cores_among_processes(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.process_cpu_count", lambda: 8)
    for process_count, expected_thread_count in ((1, 8), (3, 2), (16, 1)):
        monkeypatch.setattr(thread_pool, "_process_count", process_count)
        assert thread_pool.get_thread_count() == expected_thread_count


def test_cache_eviction_bounds_size_and_preserves_results(make_bench, monkeypatch):
    monkeypatch.setattr(evaluator, "result_cache", LRUCache(30_000, evaluator.result_cache._get_size))
    bench = make_bench(values=range(1001))
    for _ in range(2):
        assert bench.sweep(additive_drift, 0, 1, steps=11).mae == pytest.approx(range(0, 1001, 100))
    assert len(evaluator.result_cache._entries) == 3


def test_batches_below_min_parallel_seconds_run_inline(make_bench, monkeypatch):
    monkeypatch.setattr(thread_pool, "get_thread_count", lambda: 2)

    class ThreadRecordingPredictor(Predictor):
        thread_safe = True

        def predict(self, inputs):
            if inputs.min() >= 100:
                thread_ids.add(threading.get_ident())
            return inputs[:, 0]

    for min_parallel_seconds, expect_inline in ((60, True), (0, False)):
        thread_ids = set()
        monkeypatch.setattr(inference, "_MIN_PARALLEL_SECONDS", min_parallel_seconds)
        assert make_bench(ThreadRecordingPredictor()).evaluate(additive_drift(10)).mae == 100
        assert [thread_id == threading.get_ident() for thread_id in thread_ids] == [expect_inline]
