"""Time the plugin against a hand-written loop. Needs Linux or macOS; a full run takes about 35 minutes on two cores."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import median

from programs import PROGRAMS, PYTEST_COMMAND, Case

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
REFERENCE_MODEL_PATH = SCRIPT_DIRECTORY.parents[1] / "examples" / "ozone" / "lstm.pt"
MODELS = ["lstm.pt", "gru.pt", "mlp.pt", "svr.joblib", "lstm.onnx"]
# Every model runs through a spec. The other interfaces use the same engine, so a subset shows their overhead.
MODELS_BY_INTERFACE = {
    "spec": MODELS,
    "fixtures": ["lstm.pt", "mlp.pt"],
    "given": ["lstm.pt", "mlp.pt"],
    "notebook": ["lstm.pt", "gru.pt", "mlp.pt"],
    "sensorrobust": ["lstm.pt"],
}
PAPER_ROW_COUNT = 3444
MAXRSS_UNITS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


def measure_process(command, directory):
    """Run `command`. Return its duration in seconds, its peak memory in MB, and the values that it printed."""
    start_time = time.perf_counter()
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    output = process.stdout.read()
    _, wait_status, usage = os.wait4(process.pid, 0)
    duration = time.perf_counter() - start_time
    if wait_status:
        sys.exit(f"{command} failed:\n{output}")
    matches = re.findall(r"^(evaluation|mae) (\S+)$", output, re.MULTILINE)
    printed_values = {name: float(value) for name, value in matches}
    return {"duration": duration, "memory": usage.ru_maxrss / MAXRSS_UNITS_PER_MB, **printed_values}


def measure_interleaved(commands, directory, repeat_count):
    """Return the median measurements of each command. Runs are interleaved, so that load affects all equally."""
    rounds = [[measure_process(command, directory) for command in commands] for _ in range(repeat_count)]
    return [{key: median(run[key] for run in runs) for key in runs[0]} for runs in zip(*rounds, strict=True)]


def generate_cases(arguments):
    for interface, model_path, sensor_kind, size_factor in product(
        arguments.interfaces, arguments.models, ["simulated", "recorded"], arguments.sizes
    ):
        if model_path not in MODELS_BY_INTERFACE[interface]:
            continue
        if sensor_kind == "recorded" and interface not in ("spec", "sensorrobust"):
            continue
        level_count = 21
        if size_factor >= 100 and model_path != "mlp.pt":
            level_count = 3
        yield Case(interface, model_path, sensor_kind, size_factor * PAPER_ROW_COUNT, level_count)


def format_timing_cells(handwritten_seconds, plugin_seconds):
    return f"{handwritten_seconds:.2f} → {plugin_seconds:.2f} | {handwritten_seconds / plugin_seconds:.1f}"


def format_row(case, handwritten, plugin):
    # A spec's single test also loads the model, so it has no separate evaluation time.
    evaluation_cells = " | "
    if case.interface not in ("spec", "sensorrobust"):
        evaluation_cells = format_timing_cells(handwritten["evaluation"], plugin["evaluation"])
    model_path, level_count = case.model_path, case.level_count
    if case.interface == "sensorrobust":
        model_path, level_count = "", 1
    cells = [
        case.interface,
        model_path,
        case.sensor_kind,
        f"{case.row_count:,}",
        str(level_count),
        evaluation_cells,
        format_timing_cells(handwritten["duration"], plugin["duration"]),
        f"{handwritten['memory']:.0f} → {plugin['memory']:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def compare_cases(arguments, directory):
    print("| Interface | Model | Sensor | Rows | Levels | Evaluation, s | × | Whole process, s | × | Peak memory, MB |")
    print("|---" * 10 + "|")
    for case in generate_cases(arguments):
        repeat_count = arguments.repeats
        if case.row_count > PAPER_ROW_COUNT and case.model_path != "mlp.pt":
            repeat_count = 1
        case.write_programs(directory)
        handwritten, plugin = measure_interleaved(case.build_commands(), directory, repeat_count)
        # Longer simulations contain several segments, and the hand-written windows cross their boundaries.
        is_comparable = "mae" in handwritten and case.row_count == PAPER_ROW_COUNT
        if is_comparable and abs(handwritten["mae"] / plugin["mae"] - 1) > 1e-4:
            sys.exit(f"The MAEs differ for {case}: {handwritten['mae']} hand-written, {plugin['mae']} with the plugin")
        print(format_row(case, handwritten, plugin), flush=True)


def measure_startup(directory):
    project_directory = directory / "empty"
    project_directory.mkdir()
    shutil.copy(REFERENCE_MODEL_PATH, project_directory)
    commands = [[*PYTEST_COMMAND, "--sensor-model=lstm.pt"], [sys.executable, "-c", "import torch, pytest"]]
    builtin_spec, imports_only = measure_interleaved(commands, project_directory, 5)
    print(
        f"Built-in spec, whole process: {builtin_spec['duration']:.2f} s; "
        f"importing torch and pytest: {imports_only['duration']:.2f} s"
    )
    print(f"Memory after those imports: {imports_only['memory']:.0f} MB")

    (project_directory / "test_other.py").write_text("def test_other(): pass")
    commands = [[*PYTEST_COMMAND, "-p", "no:sensorrobust"], PYTEST_COMMAND]
    disabled, enabled = measure_interleaved(commands, project_directory, 21)
    overhead_ms = 1000 * (enabled["duration"] - disabled["duration"])
    print(f"Installed but unused: {overhead_ms:+.0f} ms on {disabled['duration']:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interfaces", nargs="*", choices=list(PROGRAMS), default=list(PROGRAMS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10, 100], help="multiples of 3,444 rows")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--table-only", action="store_true")
    arguments = parser.parse_args()
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # As in a new CI job, the only bytecode is what pip compiled.
    row_counts = [str(size_factor * PAPER_ROW_COUNT) for size_factor in arguments.sizes]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        subprocess.run([sys.executable, SCRIPT_DIRECTORY / "prepare.py", directory, *row_counts], check=True)
        shutil.copy(SCRIPT_DIRECTORY / "handwritten.py", directory)
        compare_cases(arguments, directory)
        if not arguments.table_only:
            command = [sys.executable, SCRIPT_DIRECTORY / "in_process.py", REFERENCE_MODEL_PATH, *row_counts[:2]]
            subprocess.run(command, cwd=directory, check=True)
            measure_startup(directory)


if __name__ == "__main__":
    main()
