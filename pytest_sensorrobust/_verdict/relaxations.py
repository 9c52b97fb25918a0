"""List how one definition of a check requires less than another. It is pure, and never affects a verdict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from .._types.check_definition import CheckDefinition, StoredRequirement
from .relaxed_conditions import compare_conditions
from .relaxed_limits import Change, compare_limit, has_explicit_limit, list_limit_keys


def compare_definitions(old: CheckDefinition, new: CheckDefinition, *, is_complete: bool = True) -> list[str]:
    """Return a clause for each relaxation. `is_complete` is false if a Python test may have stopped early."""
    new = replace(new, channels=new.channels or old.channels)  # They are unknown if the sensor did not load.
    old_requirements = old.requirements
    if not is_complete or len(new.requirements) < len(old_requirements):
        old_requirements = [requirement for requirement in old_requirements if not requirement.is_conditional]
    if not is_complete:
        reached_count = sum(not requirement.is_conditional for requirement in new.requirements)
        old_requirements = old_requirements[:reached_count]
    changes = _compare_requirements(old_requirements, new)
    texts = [change.text for change in changes if is_complete or not change.is_removal]
    if old.max_examples and new.max_examples == 0:
        texts.append("`phases` no longer includes Phase.generate")
    elif old.max_examples and new.max_examples and new.max_examples < old.max_examples:
        texts.append(f"`max_examples` was lowered from {old.max_examples} to {new.max_examples}")
    if is_complete or new.max_examples is not None:
        texts += _compare_strategies(old, new)
    return list(dict.fromkeys(texts))


def _compare_requirements(old_requirements: Sequence[StoredRequirement], new: CheckDefinition) -> Iterator[Change]:
    """A limit is kept if any new requirement has it as strictly, under conditions that check no less."""
    unmatched_requirements = list(new.requirements)
    unmatched_values = list(map(_clear_varying_bounds, new.requirements))
    changed_requirements = []
    for old in old_requirements:
        if (value := _clear_varying_bounds(old)) in unmatched_values:
            index = unmatched_values.index(value)
            del unmatched_requirements[index], unmatched_values[index]
        else:
            changed_requirements.append(old)
    requirements_by_conditions = defaultdict(list)
    for requirement in new.requirements:
        requirements_by_conditions[_encode_conditions(requirement)].append(requirement)

    all_candidates = [*_merge_levels(new.requirements), *new.requirements]
    for old in changed_requirements:
        candidates, counterparts = all_candidates, requirements_by_conditions[_encode_conditions(old)]
        if old.is_generated:  # Its drawn levels are unknown, so an unchanged call must not stand in for it.
            candidates = unmatched_requirements
            counterparts = [requirement for requirement in counterparts if requirement in candidates]
        for key in list_limit_keys(old):
            if not any(_keeps_limit(key, old, candidate, new) for candidate in (*counterparts, *candidates)):
                yield from _explain_relaxed_limit(key, old, counterparts or candidates, new)


def _merge_levels(requirements: Sequence[StoredRequirement]) -> Iterator[StoredRequirement]:
    """Yield the union of each set of calls that differ only in the levels of their one operator, as a loop's do."""
    calls_by_key = defaultdict(list)
    for requirement in requirements:
        if len(requirement.ranges) == 1 and not requirement.is_generated:
            ((name, stored_range),) = requirement.ranges.items()
            if stored_range.levels:
                template = replace(stored_range, low=0.0, high=0.0, levels=None, steps=None)
                key = msgspec.json.encode(replace(requirement, ranges={name: template}), order="sorted")
                calls_by_key[key].append(requirement)
    for calls in calls_by_key.values():
        if len(calls) > 1:
            ((name, stored_range),) = calls[0].ranges.items()
            levels = sorted({level for call in calls for level in call.ranges[name].levels or ()})
            union = replace(stored_range, low=levels[0], high=levels[-1], levels=levels, steps=None)
            yield replace(calls[0], ranges={name: union})


def _clear_varying_bounds(requirement: StoredRequirement) -> StoredRequirement:
    """They depend on the examples that were drawn, so they must not tell two runs apart."""
    limits = {key: 0.0 if key in requirement.varying else bound for key, bound in requirement.limits.items()}
    return replace(requirement, limits=limits)


def _keeps_limit(key: str, old: StoredRequirement, candidate: StoredRequirement, new: CheckDefinition) -> bool:
    return not compare_limit(key, old, candidate, new.targets) and not compare_conditions(old, candidate, new)


def _explain_relaxed_limit(
    key: str, old: StoredRequirement, candidates: Sequence[StoredRequirement], new: CheckDefinition
) -> list[Change]:
    """Compare `old` with the most similar of `candidates`."""
    if not has_explicit_limit(old, key):
        # Unless it has been replaced, a default limit goes with the explicit ones, which have their own entries.
        candidates = [candidate for candidate in candidates if _replaces_default_limit(key, old, candidate)]
        if not candidates:
            return []

    def compute_distance(candidate: StoredRequirement) -> tuple[int, ...]:
        return (
            not has_explicit_limit(candidate, key),
            len({*old.ranges, *old.varying} ^ {*candidate.ranges, *candidate.varying}),
            len(compare_conditions(old, candidate, new)),
            len(compare_limit(key, old, candidate, new.targets)),
        )

    if not candidates:
        return compare_limit(key, old, StoredRequirement(), new.targets)
    closest = min(candidates, key=compute_distance)
    return compare_limit(key, old, closest, new.targets) + compare_conditions(old, closest, new)


def _replaces_default_limit(key: str, old: StoredRequirement, candidate: StoredRequirement) -> bool:
    if key == "min_campaign_days":
        return "min_rows" in candidate.limits
    return key in candidate.limits or (old.preset is None and candidate.preset is not None)


def _encode_conditions(requirement: StoredRequirement) -> bytes:
    varying = [name for name in requirement.varying if name not in requirement.limits]
    conditions = replace(requirement, limits={}, preset=None, min_yield=1.0, metric_options={}, varying=varying)
    return msgspec.json.encode(conditions, order="sorted")


def _compare_strategies(old: CheckDefinition, new: CheckDefinition) -> Iterator[str]:
    """Arguments of `@given` are matched by name, and renamed ones by position."""
    added_names = [name for name in new.strategies if name not in old.strategies]
    old_examples, new_examples = [], []
    for name, old_strategy in old.strategies.items():
        new_name = name
        if name not in new.strategies and added_names:
            new_name = added_names.pop(0)
        if new_name not in new.strategies:
            yield f"the argument `{name}` of @given was removed"
            continue
        new_strategy = new.strategies[new_name]
        old_examples.append(old_strategy.examples)
        new_examples.append(new_strategy.examples)
        if old_strategy.domain and new_strategy.domain:
            ranges = {name if key == new_name else key: value for key, value in new_strategy.domain.ranges.items()}
            new_domain = replace(new_strategy.domain, ranges=ranges)
            yield from (change.text for change in compare_conditions(old_strategy.domain, new_domain, new))
        elif old_strategy.code_digest != new_strategy.code_digest:
            yield f"the strategy of `{name}` was changed"
    remaining_examples = set(zip(*new_examples, strict=True))
    for values in zip(*old_examples, strict=True):
        if values not in remaining_examples:
            yield f"@example({', '.join(values)}) was removed"
