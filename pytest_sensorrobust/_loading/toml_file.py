"""Read user-supplied TOML files."""

import tomllib
from pathlib import Path
from typing import Any

from .._types.errors import SensorRobustError

_MAX_FILE_BYTES = 1_000_000


def read_toml(path: Path) -> dict[str, Any]:
    """Parse the TOML file at `path`."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise SensorRobustError(f"{path.name} is over the limit of 1 MB for a spec. Check the path, or split it.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SensorRobustError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SensorRobustError(f"{path.name} is not UTF-8 text. Save it as UTF-8, as TOML requires.") from None
    except (ValueError, RecursionError) as error:
        raise SensorRobustError(f"{path.name} is not valid TOML: {error}.") from None
