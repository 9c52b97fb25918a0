import runpy
import sys

import pandas as pd
import pytest

pytest.importorskip("torch")


@pytest.fixture
def studies_directory(copy_example, pytester):
    directory = copy_example("paper_studies")
    pytester.syspathinsert()
    return directory


def test_quick_run_writes_all_figures_and_tables(studies_directory, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["run.py", "--quick"])
    runpy.run_path("run.py", run_name="__main__")

    output_directory = studies_directory / "output"
    figure_names = {path.stem for path in output_directory.glob("*.png") if path.read_bytes().startswith(b"\x89PNG")}
    graphene_figures = ["predictions", "splitting", "augmentation", "drift", "ageing", "shap"]
    mox_figures = {"mox_ageing", "mox_pca", "mox_neighbours"}
    assert figure_names == {f"graphene_{name}" for name in graphene_figures} | mox_figures
    table = pd.read_csv(output_directory / "graphene_table_1.csv", index_col="model")
    assert table.index.tolist() == ["svr", "mlp", "gru", "lstm"]
    assert table.shape == (4, 13)
    assert (table > 0).all(axis=None)
    assert len(pd.read_csv(output_directory / "graphene_findings.csv")) == 7


def test_findings_hold_for_paper_values_and_fail_for_constant_errors(studies_directory):
    evaluate_findings = runpy.run_path("graphene_findings.py")["evaluate_findings"]
    mae_by_study_and_level = {
        ("splitting", -0.3): [12.1, 11.9, 6.22, 6.67],  # These three rows are from the paper's table 1.
        ("splitting", 0): [10.59, 10.21, 6.43, 6.15],
        ("splitting", 0.3): [17.37, 18.73, 7.01, 6.99],
        ("augmented", -0.3): [0, 11.5, 0, 6.3],
        ("augmented", 0.3): [0, 12, 0, 6.5],
        ("additive", -0.2): [0, 30, 0, 30],
        ("additive", 0.2): [0, 20, 0, 20],
        ("multiplicative", -0.2): [0, 12, 0, 9],
        ("multiplicative", 0.2): [0, 15, 0, 12],
        ("ageing", 0.1): [12, 12, 8, 8],
        ("ageing", 0.8): [25, 25, 35, 30],
    }
    mae = pd.DataFrame(mae_by_study_and_level, index=["svr", "mlp", "gru", "lstm"], dtype=float).T.sort_index()
    importances = pd.DataFrame({"R0": 0.3, "dR0": 0.2, "E01": 0.25, "E02": 0.25}, index=mae.columns)
    assert evaluate_findings(mae, importances)["holds"].tolist() == [True] * 7

    importances["R0"] = 0.6
    mae[:] = 10.0
    assert evaluate_findings(mae, importances)["holds"].tolist() == [False] * 7
