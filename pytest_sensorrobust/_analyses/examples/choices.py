"""Strategies that make Hypothesis's primitive choices directly. A test fails if these private names change.

With nested public strategies, five in six examples would be mutations of another, and each choice would cost twice
as much. Nor could a value be favoured without being repeated, which makes steering try the same example many times.
"""

import sys
import zlib
from collections.abc import Callable, Hashable
from typing import Any

from hypothesis import strategies as st
from hypothesis.control import cleanup, current_build_context
from hypothesis.errors import UnsatisfiedAssumption
from hypothesis.internal.conjecture.choice import choices_key

# Hypothesis also generates the integer literals in the project's source files. No literal is near this offset, so a
# seed gives the same examples in every project.
INTEGER_OFFSET = 3**33
_DRAWN_ATTRIBUTE = "sensorrobust_has_choices"
_PREDICATES_ATTRIBUTE = "sensorrobust_rejection_predicates"


def has_drawn_choices() -> bool:
    """Tell whether the running Hypothesis example has drawn from a `ChoiceStrategy`."""
    return hasattr(current_build_context().data, _DRAWN_ATTRIBUTE)


def get_running_function() -> object:
    """Return the `@given` function whose example is running."""
    return current_build_context().wrapped_test


def decide_rejection_at_end(should_reject: Callable[[Hashable], bool]) -> None:
    """Let the running example continue. Unless it fails, reject it if `should_reject` is true for its choices."""
    data = current_build_context().data

    def reject_if_requested() -> None:
        decisions = [predicate(choices_key(data.choices)) for predicate in predicates]
        if any(decisions) and sys.exception() is None:
            raise UnsatisfiedAssumption("too few examples have checked what this one skips")

    predicates = vars(data).setdefault(_PREDICATES_ATTRIBUTE, [])
    if not predicates:  # Two cleanup functions that both raise would fail the test.
        cleanup(reject_if_requested)
    predicates.append(should_reject)


class Choices:
    """The source of one example's random choices."""

    def __init__(self, conjecture_data: Any) -> None:
        self._data = conjecture_data

    def draw_index(self, count: int, weights: dict[int, float] | None = None, shrink_target: int = 0) -> int:
        """Draw an index below `count`, which shrinks to `shrink_target`. `weights` are extra probabilities."""
        choice_weights = None
        if weights and count > 1:
            choice_weights = {INTEGER_OFFSET + index: weight for index, weight in weights.items()}
        choice: int = self._data.draw_integer(
            INTEGER_OFFSET,
            INTEGER_OFFSET + count - 1,
            weights=choice_weights,
            shrink_towards=INTEGER_OFFSET + shrink_target,
        )
        return choice - INTEGER_OFFSET

    def draw_boolean(self, probability: float) -> bool:
        """Draw a boolean that shrinks to False."""
        return bool(self._data.draw_boolean(probability))


class ChoiceStrategy[T](st.SearchStrategy[T]):
    """Builds each example with `draw_example`."""

    def __init__(self, name: str, draw_example: Callable[[Choices], T]) -> None:
        super().__init__()
        self._name, self._draw_example = name, draw_example

    def do_draw(self, data: Any) -> T:
        setattr(data, _DRAWN_ATTRIBUTE, True)
        return self._draw_example(Choices(data))

    def calc_label(self) -> int:
        return zlib.crc32(self._name.encode())  # Hypothesis swaps the choices of strategies that share a label.

    def __repr__(self) -> str:
        return f"{self._name}(…)"
