"""Atomic writes to user-specified paths, which never overwrite an unrelated file."""

import mmap
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from .._types.errors import SensorRobustError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_SIGNATURES = {
    "json": rb'\{\s*"format":\s*\d+,\s*"passed":\s*\w+,\s*"seed":',
    "html": rb"\s*<!DOCTYPE html>.{0,999}<title>Sensor gate: (?:passed|failed)</title>",
    # The last line is matched too, because a user may have appended text.
    "markdown": rb"## \S+ Sensor gate: .*\n(?:Seed \d+\.|The rest is cut off\.)[^\n]*\s*\Z",
}
"""For each report format, a regular expression that matches the start of the reports of every released version."""
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_PLOT_CREATOR = "a sensorrobust plot"
# A PDF must have Matplotlib's header, because a document that embeds a plot may copy its Creator metadata.
_PLOT_SIGNATURE = rb"(?:\x89PNG|<\?xml|%PDF-1\.4\n%\xac\xdc).*?" + _PLOT_CREATOR.encode()


def is_json_report(path: Path) -> bool:
    with suppress(OSError):
        return Outputs.is_non_empty_file(path) and _has_signature(path, REPORT_SIGNATURES["json"])
    return False


class Outputs:
    """The files that a command writes. Reserve each path before the work starts, and write it afterwards."""

    def __init__(self, input_paths: Iterable[Path] = (), *, force: bool | None = None) -> None:
        """`input_paths` are never overwritten. `force` is the command's `--force`, or None if it has no such option."""
        self._used_paths = list(input_paths)
        self._force = force

    def reserve_path(
        self,
        path: Path,
        signature: bytes | None = None,
        *,
        create_directory: bool = False,
        signature_description: str = "an earlier output of this kind",
    ) -> None:
        """Raise an error unless the file `path` is new, empty, or starts with the regular expression `signature`.

        Omit `signature` if a user's own data could match it.
        """
        with _convert_os_errors(path):
            if any(_is_same_file(path, used_path) for used_path in self._used_paths):
                raise OSError(0, "it would overwrite a file that this run also uses. Name a file of its own")
            self._used_paths.append(path)
            if not (create_directory or path.parent.is_dir()):
                raise OSError(0, "its directory does not exist. Name a file in an existing directory")
            if path.exists() and not path.is_file():
                raise OSError(0, "it is not a regular file. Name another file")
            if self._force or not self.is_non_empty_file(path):
                return
            if signature is not None and _has_signature(path, signature):
                return
            description = "empty" if signature is None else signature_description
            hint = "Name another file"
            if self._force is not None:
                hint += ", or replace it with --force"
            raise OSError(0, f"it exists, and is not {description}. {hint}")

    def reserve_plot_path(self, path: Path) -> None:
        """Reserve `path` for `write_plot`."""
        if path.suffix.lower() not in _PLOT_SUFFIXES:
            raise SensorRobustError(
                f"A plot's file name must end with one of {', '.join(_PLOT_SUFFIXES)}, got {path.name!r}. "
                "Change the suffix."
            )
        self.reserve_path(path, _PLOT_SIGNATURE)

    def write_file(self, path: Path, content: bytes | Callable[[Path], object]) -> None:
        """Replace `path` atomically with `content`: bytes, or a function that writes to a temporary path."""
        assert path in self._used_paths, "Call `reserve_path` before `write`."
        with _convert_os_errors(path):
            resolved_path = path.resolve()
            resolved_path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=resolved_path.parent) as temporary_directory:
                temporary_path = Path(temporary_directory, path.name)
                if callable(content):
                    content(temporary_path)
                else:
                    temporary_path.write_bytes(content)
                temporary_path.replace(resolved_path)

    def write_plot(self, path: Path, figure: Figure) -> None:
        """Save a Matplotlib figure with the Creator metadata that `reserve_plot_path` recognises."""
        self.write_file(
            path, lambda temporary_path: figure.savefig(temporary_path, dpi=120, metadata={"Creator": _PLOT_CREATOR})
        )

    def remove_file(self, path: Path) -> None:
        """Delete a reserved file. If `path` is a symbolic link, delete its target and keep the link."""
        with _convert_os_errors(path):
            if path.is_file():
                path.resolve().unlink(missing_ok=True)

    @staticmethod
    def is_non_empty_file(path: Path) -> bool:
        """Return whether writing to `path` would overwrite any data."""
        return path.is_file() and path.stat().st_size > 0


@contextmanager
def _convert_os_errors(path: Path) -> Iterator[None]:
    """Convert an OSError to a SensorRobustError. Errno 0 marks a message that already has a hint."""
    try:
        yield
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror or error}."
        if error.errno != 0:
            message += " Name another path."
        raise SensorRobustError(message) from None


def _is_same_file(path: Path, other_path: Path) -> bool:
    if path.exists() and other_path.exists():
        return path.samefile(other_path)
    return path.resolve() == other_path.resolve()


def _has_signature(path: Path, signature: bytes) -> bool:
    """Return whether the file starts with `signature`, after an optional UTF-8 byte order mark."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(re.match(rb"(?:\xef\xbb\xbf)?(?:%s)" % signature, content, re.DOTALL))
