"""Load a model or scaler file with the plugin that supports its format."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._types.errors import SensorRobustError, errors_from
from .._types.extensions import ModelFormat
from .._types.options import parse_options
from .._types.predictor import ModelRequest
from .registry import get_registry

_LFS_POINTER_PREFIX = b"version https://git-lfs"


def find_model_formats(path: Path) -> list[ModelFormat]:
    """Return the formats that have the longest registered suffix that matches `path`."""
    matching_suffixes = [suffix for suffix in _list_model_suffixes() if path.name.lower().endswith(suffix)]
    longest_suffix = max(matching_suffixes, key=len, default=None)
    model_formats = get_registry().get_extensions(ModelFormat).values()
    return [model_format for model_format in model_formats if longest_suffix in model_format.suffixes]


def _list_model_suffixes() -> list[str]:
    model_formats = get_registry().get_extensions(ModelFormat).values()
    return sorted({suffix for model_format in model_formats for suffix in model_format.suffixes})


def detect_model_format(path: Path) -> ModelFormat:
    """Return the format of the file at `path`. Raise if it is not a model in a registered format."""
    try:
        with path.open("rb") as file:
            prefix = file.read(len(_LFS_POINTER_PREFIX))
    except OSError as error:
        raise SensorRobustError(
            f"Cannot read {path}: {error.strerror}. Specify a model file, or module:name."
        ) from None
    if prefix == _LFS_POINTER_PREFIX:
        raise SensorRobustError(f"{path.name} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    if not prefix:
        raise SensorRobustError(f"{path.name} is empty. Save or copy it again.")
    candidates = find_model_formats(path)
    for model_format in candidates:
        if model_format.recognises(path):
            return model_format
    if candidates:
        summaries = " or ".join(model_format.summary for model_format in candidates)
        cause = f"{path.name} is not a model. Files with that suffix must be: {summaries}"
    else:
        cause = f"No plugin loads {path.name}. Known suffixes: {', '.join(_list_model_suffixes())}"
    raise SensorRobustError(f"{cause}. Load any other format in Python, and specify the object as module:name.")


def load_model_file(
    path: Path, model_format: ModelFormat, request: ModelRequest, format_options: Mapping[str, Any]
) -> object:
    """Return a predictor, or the object in the file. `format_options` are the format-specific keys of `[model]`."""
    request = replace(request, keys=model_format.keys and parse_options(model_format.keys, format_options, "[model]"))
    with _translate_load_errors(path):
        return model_format.load(path, request)


@contextmanager
def _translate_load_errors(path: Path) -> Iterator[None]:
    with errors_from(f"Loading {path.name}", "It may be truncated or damaged: copy or save it again."):
        try:
            yield
        except Warning as warning:  # Usually a library version mismatch.
            raise SensorRobustError(
                f"Loading {path.name} emitted a warning that your warning filters turn into an error: "
                f"{str(warning).partition('. ')[0]}. Install the versions that saved it, or save it again."
            ) from None
        except (ImportError, AttributeError) as error:
            raise SensorRobustError(
                f"{path.name} needs a class that cannot be imported: {str(error).partition(' from ')[0]}. Install "
                "its library, or put your own module beside the spec or where pytest starts. If the training "
                "script defined it (`__main__`), move it to a module and save again; for a torch network, you may "
                "instead save `model.state_dict()` and name a factory."
            ) from None
