"""Read Parquet files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from .size_limits import validate_shape


def read_parquet_file(path: Path, _: Sequence[str]) -> pd.DataFrame:
    """Return the table, with the index that pandas saved in it."""
    with pq.ParquetFile(path) as file:
        validate_shape(path.name, file.metadata.num_rows, file.metadata.num_columns)
        return file.read().to_pandas(split_blocks=True, self_destruct=True)
