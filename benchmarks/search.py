"""Count the injected faults that a check's search finds, and that plain Hypothesis finds with twice the budget."""

from collections import Counter
from itertools import product

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from pytest_sensorrobust._analyses.search import compute_default_budget, search_worst_point

FAULT_KINDS = ("corner", "opposite signs", "band", "patch")
AXIS_COUNTS = (1, 2, 4, 8, 16)
METHODS = ("smooth", "sudden", "hypothesis")
TRIAL_COUNT = 20


def build_fault(kind, axis_count, rng):
    """Return a function from a point in [-1, 1]^`axis_count` to its severity, which is above 0 inside the fault."""
    axes = rng.permutation(axis_count)
    signs = rng.choice([-1, 1], axis_count)
    centre = rng.uniform(-0.9, 0.9, 2)
    weights = rng.uniform(0.5, 1, axis_count)
    if kind == "corner":  # A weighted sum of all axes, within 10 % of its maximum.
        return lambda point: (signs * point) @ weights / weights.sum() - 0.9
    if kind == "opposite signs":  # Two axes, each in the outer tenth of its range.
        return lambda point: (point[axes[:2]] * [1, -1][:axis_count]).min() - 0.8
    if kind == "band":  # 3 % of one axis.
        return lambda point: 0.03 - abs(point[axes[0]] - centre[0])
    return lambda point: 0.1 - np.abs(point[axes[:2]] - centre[:axis_count]).max()  # 10 % of each of two axes.


def is_found_by_search(compute_severity, axis_count, budget, trial_seed, *, is_smooth):
    """Return whether the search evaluates a point in the fault. Unless `is_smooth`, its objective is only 0 or 1."""
    is_found = False

    def score_points(unit_coordinates):
        nonlocal is_found
        severities = np.array([compute_severity(2 * point - 1) for point in unit_coordinates])
        is_in_fault = severities > 0
        is_found |= bool(is_in_fault.any())
        if is_smooth:
            return severities
        return is_in_fault.astype(float)

    search_worst_point(score_points, np.full(axis_count, 0.5), budget, trial_seed)
    return is_found


def is_found_by_hypothesis(compute_severity, axis_count, max_examples, trial_seed):
    @seed(trial_seed)
    @settings(
        max_examples=max_examples,
        phases=[Phase.generate],  # Shrinking would only add evaluations.
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.tuples(*[st.floats(-1, 1)] * axis_count))
    def test(point):
        assert compute_severity(np.array(point)) <= 0

    try:
        test()
    except AssertionError:
        return True
    return False


def count_found_faults(compute_budget):
    """Return the number of faults found, by (table row label, method)."""
    found_counts = Counter()
    for kind, axis_count, trial_seed in product(FAULT_KINDS, AXIS_COUNTS, range(TRIAL_COUNT)):
        rng = np.random.default_rng([FAULT_KINDS.index(kind), axis_count, trial_seed])
        compute_severity = build_fault(kind, axis_count, rng)
        budget = compute_budget(axis_count)
        is_found = {
            "smooth": is_found_by_search(compute_severity, axis_count, budget, trial_seed, is_smooth=True),
            "sudden": is_found_by_search(compute_severity, axis_count, budget, trial_seed, is_smooth=False),
            "hypothesis": is_found_by_hypothesis(compute_severity, axis_count, 2 * budget, trial_seed),
        }
        for method in METHODS:
            if is_found[method]:
                found_counts.update((label, method) for label in (kind, f"{axis_count} axes", "all"))
    return found_counts


def print_table(budget_label, found_counts):
    print(f"\nWith {budget_label}:\n")
    print("| Faults | Planted | Search, smooth | Search, sudden | Hypothesis, twice the points |")
    print("|---" * 5 + "|")
    faults_per_trial = dict.fromkeys(FAULT_KINDS, len(AXIS_COUNTS))
    faults_per_trial |= {f"{axis_count} axes": len(FAULT_KINDS) for axis_count in AXIS_COUNTS}
    faults_per_trial["all"] = len(FAULT_KINDS) * len(AXIS_COUNTS)
    for label, fault_count in faults_per_trial.items():
        count_cells = " | ".join(str(found_counts[label, method]) for method in METHODS)
        print(f"| {label} | {fault_count * TRIAL_COUNT} | {count_cells} |")


def main():
    print_table("50 points", count_found_faults(lambda axis_count: 50))
    print_table("the default budget", count_found_faults(compute_default_budget))


if __name__ == "__main__":
    main()
