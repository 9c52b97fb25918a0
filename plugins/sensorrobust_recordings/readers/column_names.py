"""Match the column names in a spec to those in a header."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache


@lru_cache(maxsize=65536)
def normalise_name(name: str) -> str:
    """Case-fold and strip `name`, and replace each run of whitespace and underscores with one space."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def is_glob(name: str) -> bool:
    """Return whether `name` contains a wildcard character."""
    return any(character in name for character in "*?[")


class Header:
    """The column names of a table."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._indices_by_normalised_name: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self._indices_by_normalised_name.setdefault(normalise_name(name), []).append(index)

    def find_by_name(self, name: str) -> list[int]:
        """Return the indices of the columns called `name`. Exact matches take precedence over normalised ones."""
        indices = self._indices_by_normalised_name.get(normalise_name(name), [])
        return [index for index in indices if self.names[index] == name] or indices

    def find_by_pattern(self, pattern: str) -> list[int]:
        """Return the indices of the columns that match `pattern`, a name or a glob."""
        indices = self.find_by_name(pattern)
        if indices or not is_glob(pattern):
            return indices
        indices = [index for index, name in enumerate(self.names) if name and fnmatchcase(name, pattern)]
        if indices:
            return indices
        return [
            index
            for index, name in enumerate(self.names)
            if name and fnmatchcase(normalise_name(name), normalise_name(pattern))
        ]

    def is_same_column(self, patterns: Iterable[str | None], name: str) -> bool:
        """Return whether `patterns`, the value of an option, select one column, and `name` refers to it."""
        names = list(filter(None, patterns))
        indices = self.find_by_name(name)
        return names == [name] or (len(indices) == 1 and self.find_by_patterns(names) == {*indices})

    def find_by_patterns(self, patterns: Iterable[str]) -> set[int]:
        """Return the indices of the columns that match any of `patterns`."""
        return {index for pattern in patterns for index in self.find_by_pattern(pattern)}
