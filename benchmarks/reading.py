"""Time reading recordings against pandas.read_csv: python benchmarks/reading.py [JOB...]

Each timing is the minimum of several interleaved runs, and excludes imports. The data are simulated.
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from pytest_sensorrobust import Bench, load_model, load_sensor

CHANNELS = [f"s{index}" for index in range(6)]


@dataclass
class Job:
    file_count: int = 400
    rows_per_file: int = 150
    unit_count: int = 1
    has_dates: bool = True
    convert_text: Callable[[str], str] | None = None
    """Converts the text of a plain CSV file into the format under test."""
    sensor_options: dict[str, Any] = field(default_factory=dict)
    """The options that `load_sensor` needs for that format."""
    read_csv_options: dict[str, Any] = field(default_factory=dict)
    """The options that `read_csv` needs for that format."""
    postprocess: Callable[[pd.DataFrame], pd.DataFrame] = lambda table: table
    """The remaining pandas step, applied once to the concatenated files."""


def make_last_cell_replacer(cell):
    """Return a function that writes `cell` to the last column of every tenth row."""
    return lambda text: re.sub(r"(?m)^([^,]*7,.*,).*", rf"\g<1>{cell}", text)


def convert_to_decimal_comma(text):
    return text.replace(",", ";").replace(".", ",")


def convert_to_long_format(text):
    (_, *names), *rows = (line.split(",") for line in text.splitlines())
    lines = (
        f"{timestamp},{name},{cell}\n" for timestamp, *cells in rows for name, cell in zip(names, cells, strict=True)
    )
    return "time,parameter,value\n" + "".join(lines)


JOBS = {
    "small": Job(),
    "elapsed": Job(has_dates=False),
    "titles": Job(
        convert_text=lambda text: f"Logger 7\nStarted {text.splitlines()[1][:19]}\n{text}",
        read_csv_options={"skiprows": 2},
    ),
    "unit-row": Job(
        convert_text=lambda text: text.replace("\n", "\n" + ",mV" * 7 + "\n", 1), read_csv_options={"skiprows": [1]}
    ),
    "bom-crlf": Job(convert_text=lambda text: "\ufeff" + text.replace("\n", "\r\n")),
    "utf-16": Job(convert_text=str, read_csv_options={"encoding": "utf-16"}),
    "quoted": Job(convert_text=lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text)),
    "decimal-comma": Job(convert_text=convert_to_decimal_comma, read_csv_options={"sep": ";", "decimal": ","}),
    "day-first": Job(
        convert_text=lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", text),
        sensor_options={"time_format": "day first"},
    ),
    "empty-cells": Job(convert_text=make_last_cell_replacer("")),
    "missing-code": Job(
        convert_text=make_last_cell_replacer("-200"),
        sensor_options={"missing": [-200]},
        read_csv_options={"na_values": [-200]},
    ),
    "missing-word": Job(
        convert_text=make_last_cell_replacer("ERR"),
        sensor_options={"missing": ["ERR"]},
        read_csv_options={"na_values": ["ERR"]},
    ),
    "status-lines": Job(convert_text=lambda text: re.sub(r"(?m)^(?=[^,]*07,)", "fan on\n", text)),
    "comments": Job(
        convert_text=lambda text: re.sub(r"(?m)^(?=[^,]*07,)", "# fan on\n", text), read_csv_options={"comment": "#"}
    ),
    "skip-lines": Job(
        convert_text=make_last_cell_replacer("WARMUP"),
        sensor_options={"skip_lines": "WARMUP"},
        read_csv_options={"na_values": ["WARMUP"]},
        postprocess=pd.DataFrame.dropna,
    ),
    "thousands": Job(
        convert_text=lambda text: re.sub(r";(?=\d)", ";12.", convert_to_decimal_comma(text)),
        sensor_options={"thousands": "."},
        read_csv_options={"sep": ";", "decimal": ",", "thousands": "."},
    ),
    "totals": Job(
        convert_text=lambda text: text + "Total" + ",75000.5" * 7 + "\n",
        postprocess=lambda table: table[table["time"] != "Total"],
    ),
    "long-form": Job(
        convert_text=convert_to_long_format,
        postprocess=lambda table: table.pivot(index="time", columns="parameter", values="value"),
    ),
    "large": Job(1, 2_000_000),
    "large-dates": Job(1, 2_000_000, read_csv_options={"parse_dates": ["time"]}),
    "fleet": Job(1, 10_000_000, unit_count=1000, sensor_options={"unit_id": "unit"}),
}


def write_files(directory, job):
    rng = np.random.default_rng(0)
    row_indices = np.arange(job.rows_per_file)
    elapsed_seconds = row_indices // job.unit_count
    write_options = arrow_csv.WriteOptions(quoting_style="none", quoting_header="none")
    for file_index in range(job.file_count):
        columns = {"time": elapsed_seconds}
        if job.has_dates:
            start_time = 1_704_067_200 + file_index * job.rows_per_file
            columns["time"] = (start_time + elapsed_seconds).astype("datetime64[s]")
        columns |= {name: rng.normal(500, 20, job.rows_per_file).round(3) for name in [*CHANNELS, "y"]}
        if job.unit_count > 1:
            columns["unit"] = row_indices % job.unit_count
        path = directory / f"log{file_index}.csv"
        arrow_csv.write_csv(pa.table(columns), path, write_options)
        if job.convert_text:
            encoding = job.read_csv_options.get("encoding", "utf-8")
            path.write_bytes(job.convert_text(path.read_text()).encode(encoding))


def compute_mae_with_pandas(directory, job):
    paths = sorted(directory.glob("*.csv"))
    table = job.postprocess(pd.concat([pd.read_csv(path, **job.read_csv_options) for path in paths]))
    absolute_errors = (table["s0"] - table["y"]).abs()
    if job.unit_count > 1:
        return absolute_errors.groupby(table["unit"]).mean().mean()
    return absolute_errors.mean()


def compute_mae_with_plugin(directory, job):
    sensor = load_sensor(
        "recording", path=directory / "*.csv", channels=CHANNELS, target="y", time="time", **job.sensor_options
    )
    mae = Bench(load_model(lambda rows: rows[:, 0]), sensor).evaluate().mae
    if job.unit_count > 1:
        return np.mean([*mae.values()])
    return mae


IMPLEMENTATIONS = {"with_sensorrobust": compute_mae_with_plugin, "by_hand": compute_mae_with_pandas}


def time_job(job):
    """Return the minimum wall-clock and CPU seconds of each implementation, by label."""
    repeat_count = 2 if job.unit_count > 1 else 5
    timings = {label: [] for label in IMPLEMENTATIONS}
    maes = []
    with tempfile.TemporaryDirectory() as directory:
        write_files(Path(directory), job)
        for _ in range(repeat_count):
            for label, compute_mae in IMPLEMENTATIONS.items():
                wall_start, cpu_start = time.perf_counter(), time.process_time()
                maes.append(compute_mae(Path(directory), job))
                timings[label].append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
    np.testing.assert_allclose(maes, maes[0])
    return {label: np.min(samples, axis=0) for label, samples in timings.items()}


def main():
    for job_name in sys.argv[1:] or JOBS:
        summaries = [
            f"{label} {wall_seconds:.3f} s ({cpu_seconds:.3f} s of CPU)"
            for label, (wall_seconds, cpu_seconds) in time_job(JOBS[job_name]).items()
        ]
        print(f"{job_name:14}", *summaries, sep="  ")


if __name__ == "__main__":
    main()
