"""Recorded sensor data: the sensor kind "recording", and readers for common file formats. PYTEST_DONT_REWRITE"""

from collections.abc import Iterator

from pytest_sensorrobust.plugin_api import Extension, FileReader, SensorKind, deferred, hookimpl

_READERS = (
    ("text", ".csv .tsv .tab .txt .log .dat .data", "CSV, TSV and text logs; LIBSVM is recognised by its content"),
    ("excel", ".xlsx .xlsm", "An Excel workbook"),
    ("parquet", ".parquet .pq", "An Apache Parquet file"),
    ("libsvm", ".libsvm .svm .svmlight", "Lines such as `3 1:0.5 2:7`, or `3;50.0 1:0.5 2:7` with a concentration"),
)


@hookimpl
def sensorrobust_extensions() -> Iterator[Extension]:
    yield SensorKind(
        name="recording",
        summary="Your own measurements, from files or a DataFrame",
        load=deferred(f"{__name__}.rows.recording:load_recording"),
        describe_file=deferred(f"{__name__}.spec_generation.describe:describe_file"),
        draft_keys=deferred(f"{__name__}.spec_generation.template:draft_keys"),
    )
    for name, suffixes, summary in _READERS:
        read = deferred(f"{__name__}.readers.{'text.reader' if name == 'text' else name}:read_{name}_file")
        yield FileReader(name=name, summary=summary, suffixes=tuple(suffixes.split()), read=read)
