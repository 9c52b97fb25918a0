"""The calls of `require` in a Python test, for its `CheckDefinition`."""

import sys
from dataclasses import dataclass
from types import CodeType, FrameType

import msgspec

from .._types.check_definition import StoredBound, StoredRequirement
from .._verdict.relaxed_limits import is_looser
from .source_digests import compute_body_digest

type _CallStack = tuple[tuple[CodeType, int], ...]


@dataclass
class _CallSite:
    requirement: StoredRequirement
    example_count: int
    last_example_number: int


class ExampleRequirements:
    """Merges the calls in a Hypothesis test by call site. All benches share it: each example may build one."""

    def __init__(self) -> None:
        self._call_sites: dict[_CallStack, _CallSite] = {}
        self._example: object = None
        self._example_count = 0

    def add_call(self, requirement: StoredRequirement, example: object) -> None:
        """`example` is any object that identifies the running example."""
        if example is not self._example:
            self._example = example
            self._example_count += 1
        call_site = self._call_sites.setdefault(_get_call_stack(), _CallSite(requirement, 0, 0))
        _merge_call(call_site.requirement, requirement)
        if call_site.last_example_number != self._example_count:
            call_site.last_example_number = self._example_count
            call_site.example_count += 1

    def list_requirements(self) -> list[StoredRequirement]:
        requirements = []
        for call_stack, call_site in self._call_sites.items():
            requirement = call_site.requirement
            requirement.is_generated = True
            requirement.code_digest = compute_body_digest(code for code, _ in call_stack)
            if call_site.example_count < self._example_count:  # In a few examples, a drawn value may look constant.
                requirement.is_conditional = True
                varying = {*requirement.varying, *requirement.ranges, "profile"}
                if call_site.example_count == 1:
                    varying |= requirement.limits.keys()
                requirement.varying = sorted(varying)
            for table in (requirement.ranges, requirement.sizes, requirement.options, requirement.metric_options):
                for key in requirement.varying:
                    table.pop(key, None)
            requirements.append(requirement)
        return requirements


class RequirementLog:
    """The distinct calls on one bench. Those in Hypothesis's examples go to `example_requirements`."""

    def __init__(self, example_requirements: ExampleRequirements) -> None:
        self.is_paused = False
        self._example_requirements = example_requirements
        self._requirements: dict[bytes, StoredRequirement] = {}

    def add_call(self, requirement: StoredRequirement) -> None:
        if self.is_paused:
            return
        hypothesis = sys.modules.get("hypothesis")
        if hypothesis and hypothesis.currently_in_test_context():
            self._example_requirements.add_call(requirement, hypothesis.control.current_build_context())
        else:
            self._requirements.setdefault(msgspec.json.encode(requirement, order="sorted"), requirement)

    def list_requirements(self) -> list[StoredRequirement]:
        return list(self._requirements.values())


def _get_call_stack() -> _CallStack:
    """Return the position in each frame below Hypothesis's own, so that two calls of one helper function differ."""
    positions = []
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") != "hypothesis.core":
        positions.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return tuple(positions)


def _merge_call(merged: StoredRequirement, call: StoredRequirement) -> None:
    """Add the names whose values differ in `call` to `merged.varying`, and keep the loosest bounds."""
    merged_values, call_values = _get_values_by_name(merged), _get_values_by_name(call)
    changed_names = {
        name for name in merged_values.keys() | call_values.keys() if merged_values.get(name) != call_values.get(name)
    }
    merged.varying = sorted({*merged.varying, *changed_names})
    merged.min_yield = min(merged.min_yield, call.min_yield)
    for key, bound in call.limits.items():
        merged.limits[key] = _select_looser_bound(key, merged.limits.get(key, bound), bound)


def _get_values_by_name(requirement: StoredRequirement) -> dict[str, object]:
    return {
        **{name: getattr(requirement, name) for name in ("preset", "min_yield", "by", "skip_units")},
        **requirement.limits,
        **requirement.ranges,
        **requirement.sizes,
        **requirement.options,
        **requirement.metric_options,
    }


def _select_looser_bound(key: str, first: StoredBound, second: StoredBound) -> StoredBound:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {gas: bound for gas, bound in second.items() if is_looser(key, bound, first.get(gas, bound))}
    if isinstance(first, dict) or isinstance(second, dict):
        return first
    return second if is_looser(key, second, first) else first
