"""The evaluator of a profile, and that of a point which restarts the device."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby

from .._types.cache import LRUCache, cache_per_instance
from .._types.profile import Profile
from .._types.sensor import apply_profile
from .evaluator import Evaluator, Perturbations, ProfileSource
from .restarts import find_restart_rows, list_restart_levels
from .row_cache import RowCache

# For the whole process: a derived evaluator refers to its origin, so a cache there would form a reference cycle.
_profile_evaluators = LRUCache[Evaluator](2)
_restarted_evaluators = LRUCache[Evaluator](2)


def get_profile_evaluator(
    evaluator: Evaluator, profile: Profile | None, *, defers_state_check: bool = False
) -> Evaluator:
    """Return the evaluator of the same model and device under `profile`; for None, under the sensor's own data.

    With `defers_state_check`, the caller must call `validate_state` on `evaluator` after its last evaluation.
    """
    if profile == evaluator.profile:
        return evaluator
    root = evaluator.root
    if profile is None:
        return root
    source = ProfileSource(profile, root, _get_row_cache(root), defers_state_check)
    return _profile_evaluators.get((root, profile, defers_state_check), partial(_build_profile_evaluator, source))


@cache_per_instance
def _get_row_cache(root: Evaluator) -> RowCache:
    return RowCache()


def _build_profile_evaluator(source: ProfileSource) -> Evaluator:
    root = source.root
    sensor = apply_profile(root.sensor, source.profile)
    # Probes on exposures, or on data that leave the output constant, say nothing about the model under a profile.
    if root.truth.per_exposure or root.has_constant_output:
        return Evaluator(root.model, sensor, source=source)
    return Evaluator(root.model, sensor, parent=root, source=source)


def get_point_evaluator(evaluator: Evaluator, point: Perturbations) -> Evaluator:
    """Return `evaluator`, or the one that has the restarts of `point`, and so fewer scored rows."""
    levels = list_restart_levels(point)
    if not levels:
        return evaluator
    return _restarted_evaluators.get((evaluator, levels), partial(_build_restarted_evaluator, evaluator, levels))


def group_by_evaluator(
    evaluator: Evaluator, points: Iterable[Perturbations]
) -> Iterator[tuple[Evaluator, list[Perturbations]]]:
    """Yield each run of consecutive `points` that have the same restarts, with its evaluator."""
    for _, members in groupby(points, list_restart_levels):
        group = list(members)
        yield get_point_evaluator(evaluator, group[0]), group


def _build_restarted_evaluator(evaluator: Evaluator, levels: tuple[float, ...]) -> Evaluator:
    unscored_count = evaluator.model.warmup + (evaluator.inference.window or 1) - 1
    restart_rows = find_restart_rows(
        evaluator.truth, evaluator.timeline, evaluator.labelled_rows, levels, unscored_count
    )
    return evaluator.derive_evaluator(
        evaluator.sensor,
        evaluator.lifetime,
        include_unlabelled=evaluator.include_unlabelled,
        restart_rows=restart_rows,
        process=evaluator.process,
    )
