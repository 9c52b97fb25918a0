"""Print each model's MAE over the same 100 generated profiles. Usage: python compare.py MODEL... [--seed SEED]"""

import argparse

import hypothesis
import numpy as np

from pytest_sensorrobust import Bench, load_model, load_sensor
from pytest_sensorrobust.strategies import profiles

ANY_DAY = profiles({"O3": (10, 100)}, duration="19h", min_phase="2min")
PROFILE_COUNT = 100


def draw_distinct_profiles(seed):
    """`make_dataset` adds 2**40 to its seed, so training never uses a small `seed`."""
    drawn_profiles = []

    @hypothesis.seed(seed)
    @hypothesis.settings(max_examples=4 * PROFILE_COUNT, database=None, deadline=None)
    @hypothesis.given(ANY_DAY)
    def collect_profile(profile):
        drawn_profiles.append(profile)

    collect_profile()
    return list(dict.fromkeys(drawn_profiles))[:PROFILE_COUNT]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("models", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    test_profiles = draw_distinct_profiles(arguments.seed)
    sensor = load_sensor("graphene", seed=arguments.seed)
    for model_path in arguments.models:
        bench = Bench(load_model(model_path), sensor)
        maes = [bench.evaluate(profile=profile).mae for profile in test_profiles]
        print(f"{model_path}: {len(maes)} profiles, median MAE {np.median(maes):.1f}, worst MAE {max(maes):.1f}")
