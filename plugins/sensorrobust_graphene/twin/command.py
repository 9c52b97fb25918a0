"""`sensorrobust fit`."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from pytest_sensorrobust.plugin_api import Outputs, SensorRobustError

from .recording import Recording, load_recording
from .twin_file import Source, TwinFile, encode_conditions
from .validation import ChannelValidation, find_holdout_start, fit_and_validate_channel


def run_fit_command(arguments: Namespace) -> None:
    """Fit and print the scores. Write the twin file only if every channel passes validation."""
    spec, output_path, plot_path = arguments.spec, arguments.output, arguments.plot
    if not 0 < arguments.min_r2 <= 1:
        raise SensorRobustError(f"--min-r2 must be greater than 0 and at most 1, got {arguments.min_r2:g}.")
    recording = load_recording(spec)
    outputs = Outputs([spec, *recording.sensor.files], force=arguments.force)
    if output_path:
        signature = _build_twin_signature(spec, output_path)
        outputs.reserve_path(output_path, signature, signature_description=f"a twin that was fitted to {spec.name}")
    if plot_path:
        outputs.reserve_plot_path(plot_path)

    holdout_start = find_holdout_start(recording.conditions)
    results = _fit_channels(recording, holdout_start)
    print(_format_report(results, holdout_start, len(recording.signals.values)))

    rejections = _explain_rejections(results, arguments.min_r2)
    if plot_path and not (rejections and output_path):
        from .plot import plot_fit  # Matplotlib is slow to import.

        outputs.write_plot(plot_path, plot_fit(recording, results, holdout_start))
        print(f"Wrote {plot_path}")
    if rejections:
        raise SensorRobustError(
            f"The twin failed validation on the held-out rows, so it was not written. {'; '.join(rejections)}. "
            "Run with --plot and without -o to see the fit, or remove these channels from `channels`."
        )
    if output_path:
        twin_file = _build_twin_file(recording, results, holdout_start, spec, output_path)
        outputs.write_file(output_path, msgspec.toml.encode(twin_file))
        print(f"Wrote {output_path}")


def _format_spec_path(spec: Path, output_path: Path) -> str:
    return Path(os.path.relpath(spec.parent.resolve() / spec.name, output_path.parent.resolve())).as_posix()


def _build_twin_signature(spec: Path, output_path: Path) -> bytes:
    """Match only a twin of `spec`. The recording of any other twin may no longer exist."""
    spec_line = msgspec.toml.encode({"spec": _format_spec_path(spec, output_path)}).strip()
    return rb"format = \d+\s+target = .*\n\[holdout_r2\].*\n\[source\]\s+" + re.escape(spec_line)


def _fit_channels(recording: Recording, holdout_start: int) -> dict[str, ChannelValidation]:
    columns = list(zip(recording.signals.channels, recording.signals.values.T, strict=True))
    progress = track(columns, "Fitting", console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with threadpool_limits(1):  # The matrices have few columns, so more threads only add synchronisation overhead.
        return {
            name: fit_and_validate_channel(name, readings, recording.conditions, holdout_start)
            for name, readings in progress
        }


def _explain_rejections(results: Mapping[str, ChannelValidation], min_r2: float) -> list[str]:
    reasons = {name: result.explain_rejection(min_r2) for name, result in results.items()}
    return [f"{name}: {reason}" for name, reason in reasons.items() if reason]


def _format_report(results: Mapping[str, ChannelValidation], holdout_start: int, row_count: int) -> str:
    width = max(map(len, ["channel", *results]))
    lines = [
        f"Fitted on the first {holdout_start:,} rows and tested on the last {row_count - holdout_start:,}.",
        f"{'channel':{width}}  held-out R²  classes  undetermined parameters",
    ]
    for name, result in results.items():
        undetermined_names = ", ".join(result.undetermined) or "-"
        lines.append(f"{name:{width}}  {result.r2:11.4f}  {len(result.model.sites):7}  {undetermined_names}")
    return "\n".join(lines)


def _build_twin_file(
    recording: Recording, results: Mapping[str, ChannelValidation], holdout_start: int, spec: Path, output_path: Path
) -> TwinFile:
    truth = recording.sensor.truth
    with np.errstate(invalid="ignore"):  # The residuals of a perfect fit have zero variance.
        correlations = np.nan_to_num(np.atleast_2d(np.corrcoef([result.residuals for result in results.values()])))
    return TwinFile(
        target=truth.names[0],
        target_unit=truth.target_unit or "",
        holdout_r2={name: result.r2 for name, result in results.items()},
        undetermined={name: result.undetermined for name, result in results.items()},
        span=dict(zip(results, recording.signals.span.tolist(), strict=True)),
        noise_between_channels=dict(zip(results, correlations.round(6).tolist(), strict=True)),
        channels={name: result.model for name, result in results.items()},
        source=Source(
            spec=_format_spec_path(spec, output_path),
            sha256=recording.compute_sha256(),
            fitted_rows=holdout_start,
            has_features=recording.has_features,
            covariates=tuple(recording.conditions.covariates),
            profile=encode_conditions(recording.conditions),
        ),
    )
