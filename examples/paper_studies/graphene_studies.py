"""The studies of Schober et al. on the simulated graphene sensor: train, perturb, and collect the errors."""

from pathlib import Path
from tempfile import TemporaryDirectory

import graphene_figures
import pandas as pd
from graphene_findings import evaluate_findings

from pytest_sensorrobust import Bench, load_model, load_sensor, train_model
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift, site_blocking, splitting_factor_shift

ARCHITECTURES = ["svr", "mlp", "gru", "lstm"]
AUGMENTATION = [splitting_factor_shift(-0.15), splitting_factor_shift(0.15)]
SWEEPS = {
    "splitting": (splitting_factor_shift, -0.3, 0.3, 13),
    "ageing": (site_blocking, 0, 0.9, 10),
    "additive": (additive_drift, -1, 1, 41),
    "multiplicative": (multiplicative_drift, -1, 1, 21),
}
METRICS = ["mae", "rmse", "r2", "mape"]


def run_studies(output_directory: Path, quick: bool) -> None:
    seeds, sensor_options = [0, 1, 2], {}
    if quick:
        seeds, sensor_options = [0], {"rows": 100}
    errors, importances, clean_results = [], [], {}
    for seed in seeds:
        for architecture in ARCHITECTURES:
            print(f"Seed {seed}: {architecture}", flush=True)
            bench = build_trained_bench(architecture, seed, **sensor_options)
            sweeps = {"splitting": run_sweep(bench, "splitting"), "ageing": run_sweep(bench, "ageing")}
            importances.append({"model": architecture, "seed": seed, **bench.explain().shares})
            clean_results.setdefault(architecture, bench.evaluate())
            if architecture in ("mlp", "lstm"):  # The two models for which the paper reports these studies.
                augmented_bench = build_trained_bench(architecture, seed, augment=AUGMENTATION, **sensor_options)
                sweeps["augmented"] = run_sweep(augmented_bench, "splitting")
                pre_exposed_bench = build_trained_bench(architecture, seed, pre_exposed=True, **sensor_options)
                sweeps |= {study: run_sweep(pre_exposed_bench, study) for study in ("additive", "multiplicative")}
            errors += [table.assign(study=study, model=architecture, seed=seed) for study, table in sweeps.items()]
    error_table = pd.concat(errors)[["study", "model", "seed", "level", *METRICS]]
    write_report(error_table, pd.DataFrame(importances), output_directory)
    graphene_figures.plot_predictions(clean_results).savefig(output_directory / "graphene_predictions.png")


def build_trained_bench(architecture: str, seed: int, augment=(), **sensor_options) -> Bench:
    """Train `architecture` and return its bench. `seed` seeds both the sensor noise and the training."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "svr.joblib" if architecture == "svr" else f"{architecture}.pt")
        train_model(architecture, path, seed=seed, augment=augment, **sensor_options)
        # A joblib file needs `trust`, which is safe here because `train_model` has just written it.
        model = load_model(path, trust=architecture == "svr")
        return Bench(model, load_sensor("graphene", seed=seed, **sensor_options))


def run_sweep(bench: Bench, study: str) -> pd.DataFrame:
    operator, min_level, max_level, steps = SWEEPS[study]
    result = bench.sweep(operator, min_level, max_level, steps=steps)
    table = pd.DataFrame({"level": result.levels, **{metric: getattr(result, metric) for metric in METRICS}})
    return table.round({"level": 6})


def write_report(errors: pd.DataFrame, importances: pd.DataFrame, output_directory: Path) -> None:
    errors.to_csv(output_directory / "graphene_errors.csv", index=False, float_format="%.4g")
    importances.to_csv(output_directory / "graphene_shap.csv", index=False, float_format="%.4f")
    mae = errors.pivot_table("mae", index=["study", "level"], columns="model")[ARCHITECTURES]
    mean_importances = importances.drop(columns="seed").groupby("model", sort=False).mean()
    mae.loc["splitting"].T.to_csv(output_directory / "graphene_table_1.csv", float_format="%.2f")
    findings = evaluate_findings(mae, mean_importances)
    findings.to_csv(output_directory / "graphene_findings.csv", index=False)
    for finding in findings.itertuples():
        print(f"{'Holds' if finding.holds else 'Does not hold'}: {finding.finding}\n    {finding.figures}")

    graphene_figures.plot_splitting(errors).savefig(output_directory / "graphene_splitting.png")
    graphene_figures.plot_augmentation(errors).savefig(output_directory / "graphene_augmentation.png")
    graphene_figures.plot_drift(errors).savefig(output_directory / "graphene_drift.png")
    graphene_figures.plot_ageing(errors).savefig(output_directory / "graphene_ageing.png")
    graphene_figures.plot_shap_ranking(mean_importances).savefig(output_directory / "graphene_shap.png")
