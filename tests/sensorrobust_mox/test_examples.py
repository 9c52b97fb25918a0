import runpy

import pandas as pd


def test_beer_example_passes(pytester, copy_example):
    copy_example("beer")
    pytester.runpytest().assert_outcomes(passed=6)


def test_beer_example_fails_with_erratic_channel_only(pytester, copy_example):
    spec = copy_example("beer") / "beer.sensor.toml"
    spec.write_text(spec.read_text().replace('["SnO2Au_RGTO_1", "SnO2Au_NW_1", "SnO2Au_NW_2"]', '["CuO_NW_1"]'))
    result = pytester.runpytest(spec, "-k", "days_26_to_51")
    assert result.parseoutcomes()["failed"] == 1
    result.stdout.fnmatch_lines(["*accuracy*0.9*"])


def test_mox_studies_write_expected_figures_and_tables(repo, tmp_path):
    runpy.run_path(repo / "examples/paper_studies/mox_studies.py")["run_studies"](tmp_path, True)
    assert {path.name for path in tmp_path.glob("*.png")} == {"mox_ageing.png", "mox_pca.png", "mox_neighbours.png"}
    accuracy = pd.read_csv(tmp_path / "mox_neighbours.csv", index_col="k")
    assert accuracy.shape == (2, 7)
    assert accuracy.min(axis=None) >= 90
    pca = pd.read_csv(tmp_path / "mox_pca.csv", index_col="component")
    assert pca.loc["PC2"].drop("explained_percent").abs().idxmax() == "CuO_NW_1_response"
