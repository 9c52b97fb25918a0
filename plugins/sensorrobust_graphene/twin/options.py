"""The keys of `[sensor]` for a twin."""

from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from pytest_sensorrobust.plugin_api import SensorRobustError

from .model import Positive


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keys of `[sensor]` for kind "twin"."""

    path: str
    channels: tuple[str, ...] = ("*",)
    replay: bool = False
    profile: Any = None
    """The phases of the target gas. The engine handles the table form."""
    step_s: Positive | None = None
    celsius: Annotated[float, Meta(gt=-100, le=1000)] | None = None

    def __post_init__(self) -> None:
        if self.replay and self.step_s:
            raise SensorRobustError(
                f"`step_s` is the sampling interval of a profile, got step_s={self.step_s:g} with `replay = true`, "
                "which takes no profile. Remove `replay` or `step_s`."
            )
