"""Match the verdicts of a run with earlier ones, and list the relaxations of each check."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from .._types.check_definition import CheckDefinition, StoredRequirement
from .._types.verdict import Relaxation, Verdict
from .changed_data import compare_data
from .legacy_relaxations import compare_legacy_check
from .relaxations import compare_definitions


def list_relaxations(
    references: Sequence[Verdict], verdicts: Sequence[Verdict], is_removed: Callable[[Verdict], bool]
) -> list[Relaxation]:
    """Return each relaxation once, however many models ran. `is_removed` decides on a reference without a verdict."""
    references = [reference for reference in references if reference.status in ("passed", "failed")]
    specs_by_name: dict[str, set[str | None]] = defaultdict(set)
    for reference in references:
        specs_by_name[reference.comparable_name].add(reference.spec)
    verdicts_by_name = defaultdict(list)
    for verdict in verdicts:
        verdicts_by_name[verdict.comparable_name].append(verdict)
    first_verdicts = {verdict.id: verdict for verdict in reversed(verdicts)}

    bench_counts = Counter(reference.id for reference in references)

    entries = []
    for reference in references:
        name = reference.comparable_name
        texts_by_spec: dict[str | None, list[str]] = defaultdict(list)
        for verdict in verdicts_by_name[name]:
            if verdict.spec == reference.spec or verdict.spec not in specs_by_name[name]:
                texts_by_spec[verdict.spec] += _compare_verdicts(reference, verdict, first_verdicts[verdict.id])
                # A Hypothesis test with several benches may draw their data.
                has_drawn_data = bench_counts[reference.id] > 1 and _list_generated_calls(first_verdicts[verdict.id])
                if not has_drawn_data and (text := compare_data(reference, verdict)):
                    entries.append((verdict.spec or name, text))
        if reference.spec in texts_by_spec:
            texts = texts_by_spec[reference.spec]
        elif texts_by_spec:  # Its spec has moved, or a copy of it has run.
            texts = min(texts_by_spec.values(), key=len)
        else:
            texts = ["the check was removed"] if reference.points and is_removed(reference) else []
        if len(specs_by_name[name]) > 1:
            name = f"{reference.spec}::{name}"
        entries += [(name, text) for text in texts]
    return [Relaxation(name, text) for name, text in dict.fromkeys(entries)]


def _list_generated_calls(verdict: Verdict) -> list[StoredRequirement]:
    return [call for call in verdict.definition.requirements if call.is_generated] if verdict.definition else []


def _compare_verdicts(reference: Verdict, verdict: Verdict, first_verdict: Verdict) -> list[str]:
    """`first_verdict` is that of the same test's first bench, which has the calls in all of Hypothesis's examples."""
    # A spec's definition is parsed, whereas a Python test's holds the calls that it has reached.
    is_complete = verdict.spec is not None or verdict.status == "passed"
    definition = verdict.definition
    if definition is None:
        if verdict.status != "passed":
            return []
        definition = CheckDefinition()
    if reference.definition is None:
        if first_verdict is not verdict:
            generated_calls = _list_generated_calls(first_verdict)
            definition = replace(definition, requirements=[*definition.requirements, *generated_calls])
        return compare_legacy_check(reference, verdict, definition, is_complete=is_complete)
    if reference.status == "failed" and _list_generated_calls(reference):
        return []  # It stopped at its first example, in which every drawn value looks constant.
    return compare_definitions(reference.definition, definition, is_complete=is_complete)
