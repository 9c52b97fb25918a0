"""The specs of a run, each read once."""

import os
from pathlib import Path

import pytest

from ..._bench.spec import BUILTIN_SPEC, Spec, read_spec
from ..._types.errors import build_unknown_name_error
from ..options import BUILTIN, MARKER, Options, OptionValue


def get_spec_path(spec_option: OptionValue) -> Path:
    """Return the file that a `--sensor-spec` value names."""
    if spec_option.text == BUILTIN:
        return BUILTIN_SPEC
    return spec_option.path


def get_spec_key(path: Path) -> Path:
    """Return the cache key of a spec. Symlinks to one file differ: each resolves paths from its own directory."""
    return path.parent.resolve() / path.name


class SpecCache:
    def __init__(self, config: pytest.Config, options: Options) -> None:
        self._config = config
        self._options = options
        self._specs: dict[Path, Spec] = {}

    def get_spec(self, path: Path) -> Spec:
        key = get_spec_key(path)
        if key not in self._specs:
            self._specs[key] = read_spec(path)
        return self._specs[key]

    def format_label(self, path: Path) -> str:
        """Return the path of a spec relative to the rootdir, or "builtin"."""
        if path == BUILTIN_SPEC:
            return BUILTIN
        return Path(os.path.relpath(path, self._config.rootpath)).as_posix()

    def get_bound_spec(self, item: pytest.Item) -> Spec | None:
        """Return the spec that a marker, or else a single `--sensor-spec`, binds the fixtures of `item` to."""
        for marker in item.iter_markers(MARKER):
            for key in marker.kwargs.keys() - {"spec"}:
                raise build_unknown_name_error("argument", key, ["spec"], where=f"@pytest.mark.{MARKER}")
            for spec_name in (*marker.args, *marker.kwargs.values()):
                if spec_name:
                    return self.get_spec(self._resolve_marker_path(item, str(spec_name)))
        if self._options.binding_spec is None:
            return None
        return self.get_spec(get_spec_path(self._options.binding_spec))

    def _resolve_marker_path(self, item: pytest.Item, spec_name: str) -> Path:
        """Resolve `spec_name` from the test's directory, or from the rootdir if it exists only there."""
        relative_to_test = OptionValue(spec_name, item.path.parent)
        relative_to_root = OptionValue(spec_name, self._config.rootpath)
        if relative_to_root.path.exists() and not relative_to_test.path.exists():
            return get_spec_path(relative_to_root)
        return get_spec_path(relative_to_test)
