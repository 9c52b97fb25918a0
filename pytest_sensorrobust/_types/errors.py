"""The two public exceptions, and helpers that build them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher

_MAX_LISTED_NAMES = 20
_MIN_SIMILARITY = 2 / 3


class SensorRobustError(Exception):
    """The gate cannot reach a verdict. The message states the cause and the fix."""

    __module__ = "pytest_sensorrobust"


class IneffectivePerturbationError(SensorRobustError):
    """A perturbation changes nothing in these data, although it may in others."""

    def __init__(self, message: str, operator_name: str = "") -> None:
        super().__init__(message)
        self.operator_name = operator_name


class GateFailure(AssertionError):
    """The model was evaluated and violated a limit."""

    __module__ = "pytest_sensorrobust"


@contextmanager
def errors_from(action: str, hint: str = "") -> Iterator[None]:
    """Wrap exceptions from a library or user code in a `SensorRobustError`: "`action` raised …. `hint`"."""
    try:
        yield
    except SensorRobustError, KeyboardInterrupt:
        raise
    except BaseException as error:  # Includes pytest's skip exception, which would let the run pass.
        raise SensorRobustError(f"{action} raised {error!r}. {hint}".rstrip()) from error


def build_unknown_name_error(
    kind: str, name: object, valid_names: Iterable[str], *, where: str = ""
) -> SensorRobustError:
    """Build the error for an unknown `name`. It suggests a near miss if there is one, or else lists `valid_names`."""
    location = f" in {where}" if where else ""
    hint = _format_name_hint(str(name), list(dict.fromkeys(valid_names)))
    return SensorRobustError(f"Unknown {kind} {name!r}{location}. {hint}")


def _format_name_hint(name: str, valid_names: list[str]) -> str:
    if not valid_names:
        return "There are no valid names; remove it."
    ranked_names = sorted(valid_names, key=lambda candidate: _compute_similarity(name, candidate), reverse=True)
    for candidate in ranked_names:
        if _is_near_miss(name, candidate):
            return f"Did you mean {candidate!r}?"
    if len(valid_names) <= _MAX_LISTED_NAMES:
        return f"Choose from: {', '.join(valid_names)}."
    similar_names = ", ".join(ranked_names[:_MAX_LISTED_NAMES])
    return f"Choose from {len(valid_names):,} names, the most similar first: {similar_names}, …"


def _compute_similarity(name: str, candidate: str) -> float:
    return SequenceMatcher(None, candidate.casefold(), name.casefold()).ratio()


def _is_near_miss(name: str, candidate: str) -> bool:
    """Return whether `name` is `candidate` with one typo or with characters omitted, ignoring case.

    Similarity alone is not sufficient: names with a common prefix or suffix, such as `max_`, always score high.
    """
    name, candidate = name.casefold(), candidate.casefold()
    matcher = SequenceMatcher(None, candidate, name)
    match_length = sum(block.size for block in matcher.get_matching_blocks())
    has_one_typo = match_length >= max(len(name), len(candidate)) - 1
    is_abbreviation = match_length == len(name)
    return (has_one_typo or is_abbreviation) and matcher.ratio() >= _MIN_SIMILARITY
