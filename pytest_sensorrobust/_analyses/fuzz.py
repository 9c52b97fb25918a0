"""Extra points in a box, drawn by Hypothesis."""

from collections.abc import Container

from .search_space import LevelVector, SearchSpace

_STEPS = 10_000
# Hypothesis also draws the literals in the project's source files. None lies this far out, so a seed gives
# the same levels in every project.
_OFFSET = 3**33


def draw_level_vectors(box: SearchSpace, count: int, seed: int, tried: Container[LevelVector]) -> list[LevelVector]:
    """Draw up to `count` positions that were not `tried`; fewer only if the box runs out."""
    import hypothesis
    from hypothesis import strategies as st

    drawn: dict[LevelVector, None] = {}
    steps = max(_STEPS, count)

    class Enough(BaseException):
        """Stops Hypothesis, which takes any `Exception` for a failure."""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=4 * count + 20,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.tuples(*[st.integers(_OFFSET, _OFFSET + steps)] * len(box.axes)))
    def draw(numbers: tuple[int, ...]) -> None:
        position = box.position([(number - _OFFSET) / steps for number in numbers], between_steps=True)
        if position not in tried:
            drawn[position] = None
        if len(drawn) == count:
            raise Enough

    try:  # noqa: SIM105
        draw()
    except Enough:
        pass
    return list(drawn)
