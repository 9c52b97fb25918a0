"""The settings of a run that apply to all of its checks."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .._pipeline.evaluator import Evaluator
from .._types.model import Model
from .reference_report import ReferenceCheck, ReferenceReport, get_reference_check

_TRAINING_REFRESH_SECONDS = 1.0


class Progress:
    """Counts evaluated points, which this base class does not display, and trained models."""

    _next_training_time = 0.0

    def set_total(self, point_count: int) -> None:
        """Set the number of points that are planned."""

    def advance_count(self) -> None:
        """Count one evaluated point."""

    def show_training(self, count: int, total: int) -> None:
        """Show that `count` of `total` models are trained, at most once in an interval."""
        now = time.monotonic()
        if count and now < self._next_training_time:
            return
        self._next_training_time = now + _TRAINING_REFRESH_SECONDS
        if count:
            self._write_training(f"{count:,}/{total:,} models trained")

    def _write_training(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The defaults are those of a notebook: no report, no comparison and no progress display."""

    compute_all_metrics: bool = False
    """Whether a report is written. Otherwise only what the limits need is computed."""
    include_figures: bool = False
    reference_report: ReferenceReport | None = None
    load_reference_model: Callable[[Model], Model] | None = None
    """Returns the released model for a checked one. Regression limits then do not use `reference_report`."""
    are_reference_keys_inherited: bool = False
    """Whether that model is assumed to take the same inputs as the checked one."""
    check_name: str = ""
    """With `spec_name`, it identifies the check in `reference_report`."""
    spec_name: str | None = None
    is_first_release: bool = False
    """Whether regression limits are waived, while their points are recorded for the next release."""
    progress: Progress = field(default_factory=Progress)

    @property
    def stores_definition(self) -> bool:
        """Whether a report will store a check's requirements, or be compared with them."""
        return self.compute_all_metrics or self.reference_report is not None

    def load_reference_check(self, evaluator: Evaluator) -> ReferenceCheck | None:
        """Return what regression limits compare with. Raises if the report does not match `evaluator`'s data."""
        if self.reference_report is None or self.load_reference_model:
            return None
        return get_reference_check(evaluator.root, self.reference_report, self.check_name, self.spec_name)
