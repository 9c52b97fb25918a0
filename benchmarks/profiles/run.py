"""Count the planted bugs that generated profiles find, and compare with levels alone and with plain Hypothesis.

python benchmarks/profiles/run.py [--seeds 5] [--first-seed 0] [--spec-only] [--verbose]
"""

import argparse
import math
import statistics
import sys
import time
from collections import Counter, defaultdict
from itertools import pairwise

from methods import SEARCH_METHODS
from planted_bugs import BUGS, BUGS_BY_KIND
from shared_checks import CHECKS

from pytest_sensorrobust import SensorRobustError


def count_phases(profile):
    """Return the number of intervals between changes of any quantity, prefix included. A constant profile has 1."""
    change_times = set()
    for phases in profile.phases.values():
        elapsed_microseconds = 0
        for phase, next_phase in pairwise(phases):
            elapsed_microseconds += phase.microseconds
            slope, next_slope = ((part.end - part.start) / part.microseconds for part in (phase, next_phase))
            if phase.end != next_phase.start or not math.isclose(slope, next_slope):
                change_times.add(elapsed_microseconds)
    return len(change_times) + 1


class Results:
    """The outcomes of all searches. A search that raises an error neither finds a bug nor passes."""

    def __init__(self, methods, seeds, *, is_verbose):
        self.methods, self.seeds, self.is_verbose = methods, seeds, is_verbose
        self.phase_counts = defaultdict(list)
        """By (method, bug name): one value for each seed that found the bug."""
        self.pass_counts = Counter()
        self.cpu_seconds = Counter()
        self.unexpected_outcomes = []

    def run_searches(self, check, algorithm):
        is_corrected = algorithm is check.corrected_algorithm
        for method in self.methods:
            start_seconds = time.process_time()
            for seed in self.seeds:
                label = f"{algorithm.__name__}, {check.name}, {method}, seed {seed}"
                try:
                    failure = SEARCH_METHODS[method](check, algorithm, seed)
                except SensorRobustError as error:
                    self.unexpected_outcomes.append(f"{label} raised: {error}")
                    continue
                if self.is_verbose:
                    print(f"{label}: {failure.description if failure else 'passed'}", file=sys.stderr)
                if is_corrected and failure:
                    self.unexpected_outcomes.append(f"{label} failed: {failure.description}")
                elif is_corrected:
                    self.pass_counts[method, check.name] += 1
                elif failure:
                    self.phase_counts[method, algorithm.__name__].append(count_phases(failure.profile))
            self.cpu_seconds[method] += time.process_time() - start_seconds

    def list_phase_counts(self, method, bugs):
        return [count for bug in bugs for count in self.phase_counts[method, bug.name]]


def print_table(header, rows):
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")
    print()


def format_median(values):
    return f"{statistics.median(values):g}" if values else "–"


def print_kind_table(results):
    methods, seed_count = results.methods, len(results.seeds)
    rows = []
    for kind, bugs in (BUGS_BY_KIND | {"all": BUGS}).items():
        found_counts = [len(results.list_phase_counts(method, bugs)) for method in methods]
        rows.append([kind, len(bugs) * seed_count, *found_counts])
    median_phases = [format_median(results.list_phase_counts(method, BUGS)) for method in methods]
    pass_counts = [sum(results.pass_counts[method, check.name] for check in CHECKS) for method in methods]
    rows.append(["median phases", "", *median_phases])
    rows.append(["corrected algorithms pass", len(CHECKS) * seed_count, *pass_counts])
    rows.append(["CPU seconds", "", *(round(results.cpu_seconds[method]) for method in methods)])
    print_table(["Kind", "Searches", *methods], rows)


def print_bug_table(results):
    print(f"Seeds of {len(results.seeds)} that find each bug, and the median phases:\n")
    rows = []
    for kind, bugs in BUGS_BY_KIND.items():
        for bug in bugs:
            phase_counts = [results.phase_counts[method, bug.name] for method in results.methods]
            rows.append([bug.name, kind, *(f"{len(counts)} ({format_median(counts)})" for counts in phase_counts)])
    print_table(["Bug", "Kind", *results.methods], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5, help="the number of consecutive seeds (default 5)")
    parser.add_argument("--first-seed", type=int, default=0, help="the first seed (default 0)")
    parser.add_argument("--spec-only", action="store_true", help="run only the spec column")
    parser.add_argument("--verbose", action="store_true", help="print each shrunk failure to stderr")
    arguments = parser.parse_args()
    if arguments.seeds < 1:
        parser.error(f"--seeds must be at least 1, got {arguments.seeds}")

    seeds = list(range(arguments.first_seed, arguments.first_seed + arguments.seeds))
    results = Results(["Spec"] if arguments.spec_only else list(SEARCH_METHODS), seeds, is_verbose=arguments.verbose)
    for check in CHECKS:
        results.run_searches(check, check.corrected_algorithm)
    for bug in BUGS:
        results.run_searches(bug.check, bug.algorithm)

    print(f"Seeds {seeds}:\n")
    print_kind_table(results)
    print_bug_table(results)
    for method in results.methods:
        missed_names = [bug.name for bug in BUGS if not results.phase_counts[method, bug.name]]
        print(f"{method} misses {len(missed_names)} with every seed: {', '.join(missed_names)}")
    for outcome in results.unexpected_outcomes:
        print(f"\nUnexpected: {outcome}")


if __name__ == "__main__":
    main()
