"""What the plots of results and sweeps share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def resolve_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    import matplotlib.pyplot as plt

    return ax or plt.subplots(layout="constrained")[1]


def escape_mathtext(text: str) -> str:
    """Keep Matplotlib from reading a user's name as mathematics."""
    return text.replace("$", r"\$")
