import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure


def get_site_parameters(channel):
    return np.array([(site["gain"], site["adsorption"], site["desorption"]) for site in channel["sites"]])


@pytest.mark.parametrize("name", ["falling", "rising"])
def test_fit_recovers_known_parameters(fitted_project, name):
    twin = fitted_project.read_twin_tables()
    channel = twin["channels"][name]
    assert get_site_parameters(channel) == pytest.approx(np.array(fitted_project.sites[name]), rel=0.05)
    assert channel["baseline"] == pytest.approx(1000, abs=0.3)
    assert channel["exponent"] == pytest.approx(1, abs=0.02)
    assert channel["noise"] == pytest.approx(0.3, rel=0.1)
    assert twin["holdout_r2"][name] > 0.999
    assert twin["undetermined"][name] == []


def test_twin_file_has_format_version_and_no_absolute_path(fitted_project):
    assert fitted_project.read_twin_tables()["format"] == 1
    assert fitted_project.read_twin_tables()["source"]["spec"] == "log.sensor.toml"
    assert str(fitted_project.directory) not in fitted_project.twin_path.read_text()


def test_holdout_rows_affect_only_r2(project, fitted_project):
    table = project.make_table()
    table.loc[420:, "rising"] += 3
    twin = project.write_recording(table, ["rising"]).fit_twin()
    assert twin["channels"]["rising"] == fitted_project.read_twin_tables()["channels"]["rising"]
    assert twin["holdout_r2"]["rising"] == pytest.approx(1 - (3**2 + 0.3**2) / table["rising"][420:].var(), abs=0.005)


def test_fit_recovers_parameters_despite_drift_gaps_and_missing_values(project):
    table = project.make_table()
    table["rising"] += 0.002 * (table["time"] - table["time"][0]).dt.total_seconds()
    table.loc[40:45, "rising"] = table.loc[130:135, "ppb"] = np.nan
    channel = project.write_recording(table.drop(range(78, 95)), ["rising"]).fit_twin()["channels"]["rising"]
    assert channel["drift_per_s"] == pytest.approx(0.002, rel=0.05)
    assert get_site_parameters(channel) == pytest.approx(np.array(project.sites["rising"]), rel=0.05)


@pytest.mark.filterwarnings("error")
def test_fit_succeeds_with_gas_only_in_second_half(project):
    table = project.make_table()
    table.loc[:349, "ppb"] = 0
    seconds = (table["time"] - table["time"][0]).dt.total_seconds().to_numpy()
    table["rising"] = project.simulate_response(seconds, table["ppb"].to_numpy(), project.sites["rising"])
    assert project.write_recording(table, ["rising"]).fit_twin()["holdout_r2"]["rising"] > 0.95


def test_fit_recovers_parameters_from_downsampled_recording(project):
    twin = project.write_recording(
        project.make_table(row_count=7000, hold_rows=250, sites={"x": project.sites["rising"]}), ["x"]
    ).fit_twin()
    assert get_site_parameters(twin["channels"]["x"]) == pytest.approx(np.array(project.sites["rising"]), rel=0.03)


@pytest.mark.parametrize(
    ("sites", "has_two_levels", "expected"),
    [
        ([(50, 4e-4, 0.03), (30, 3e-6, 1e-12)], False, ["sites[1].desorption"]),
        ([(5e4, 2e-7, 0.01)], False, ["sites[0].gain", "sites[0].adsorption"]),
        ([(50, 2e-4, 0.01)], True, ["exponent", "sites[0].adsorption"]),
    ],
    ids=["never desorbs", "far from saturation", "one concentration"],
)
def test_fit_reports_undetermined_parameters(project, capsys, sites, has_two_levels, expected):
    table = project.make_table(sites={"x": sites})
    if has_two_levels:
        table["ppb"] = 50.0 * (table["ppb"] > 0)
        seconds = (table["time"] - table["time"][0]).dt.total_seconds().to_numpy()
        table["x"] = project.simulate_response(seconds, table["ppb"].to_numpy(), sites) + np.resize(
            [0.1, 0.1, -0.1, -0.1], 600
        )
    assert project.write_recording(table, ["x"]).fit_twin()["undetermined"]["x"] == expected
    assert ", ".join(expected) in capsys.readouterr().out


NOISE = np.random.default_rng(1).normal(0, 1, 600)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda table: table.assign(rising=NOISE), "rising: held-out R²"),
        (
            lambda table: table.assign(rising=table["rising"].where(table.index < 420, 2050 - table["rising"])),
            "is below --min-r2=0.8",
        ),
        (
            lambda table: table.assign(rising=NOISE + (table["time"] - table["time"][0]).dt.total_seconds()),
            "a linear trend and not the gas response",
        ),
        (
            lambda table: table.assign(rising=table["rising"].where(table.index < 420, 7)),
            "Channel 'rising' must have at least 15 readings and 2 distinct values in the last 30 %",
        ),
        (lambda table: table.assign(ppb=table["ppb"].where(table.index < 420, 0)), "is constant in the last 30 %"),
        (lambda table: table[:60], "at least 72 rows with a concentration, got 60"),
    ],
    ids=[
        "noise",
        "inverted holdout",
        "drift only",
        "constant holdout readings",
        "constant holdout gas",
        "too few rows",
    ],
)
def test_rejected_fit_writes_no_files(project, capsys, transform, message):
    project.write_recording(transform(project.make_table()), ["rising"]).twin_path.write_text("older")
    assert project.run_fit("-o", project.twin_path, "--plot", project.directory / "fit.png", "--force")
    assert message in capsys.readouterr().err
    assert project.twin_path.read_text() == "older"
    assert set(project.directory.iterdir()) == {project.csv_path, project.spec_path, project.twin_path}


def test_rejected_fit_is_plotted_without_parsing_names_as_mathtext(project):
    project.write_recording(project.make_table().assign(**{"$x^$": NOISE}), ["$x^$"])
    assert project.run_fit("--plot", project.directory / "fit.png")
    assert (project.directory / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("option", "name"), [("-o", "twin.toml"), ("--plot", "fit.png"), ("--plot", "fit.svg"), ("--plot", "fit.pdf")]
)
def test_fit_overwrites_only_previous_output_unless_forced(project, capsys, option, name):
    project.write_recording(project.make_table(), ["falling"])
    path = project.directory / name
    if option == "-o":
        path.write_text("format = 1\ntarget = 'mine'")
    else:
        Figure().savefig(path)
    original_bytes = path.read_bytes()
    assert project.run_fit(option, path)
    assert "--force" in capsys.readouterr().err
    assert path.read_bytes() == original_bytes
    assert not project.run_fit(option, path, "--force")
    assert path.read_bytes() != original_bytes
    assert not project.run_fit(option, path)


def test_fit_keeps_twin_of_another_spec(project, capsys):
    project.write_recording(project.make_table(), ["falling"]).fit_twin()
    original_bytes = project.twin_path.read_bytes()
    project.spec_path = project.spec_path.copy(project.directory / "other.sensor.toml")
    assert project.run_fit("-o", project.twin_path)
    assert "is not a twin that was fitted to other.sensor.toml" in capsys.readouterr().err
    assert project.twin_path.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "log.sensor.toml"], "a file of its own"),
        (["-o", "log.csv"], "a file of its own"),
        (["-o", "log.csv", "--force"], "a file of its own"),
        (["-o", "x.png", "--plot", "x.png"], "a file of its own"),
        (["-o", "nowhere/twin.toml"], "an existing directory"),
        (["--plot", "fit.doc"], ".png, .svg, .pdf"),
        (["--min-r2", "nan"], "--min-r2"),
    ],
)
def test_fit_rejects_invalid_arguments(fitted_project, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(fitted_project.directory)
    assert fitted_project.run_fit(*arguments)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("sensor_keys", ["", 'target = ["ppb", "falling"]', 'target = "ppb"\ntask = "classification"'])
def test_fit_requires_one_regression_target(project, capsys, sensor_keys):
    assert project.write_recording(project.make_table(), ["rising"], sensor_keys).run_fit()
    assert "the concentration of one gas" in capsys.readouterr().err


def test_fit_resets_coverage_when_time_restarts(project):
    table = project.make_table(row_count=300, sites={"x": project.sites["falling"]})
    table["time"] = (table["time"] - pd.Timestamp("2024-05-01")).dt.total_seconds()
    project.write_recording(table, ["x"]).spec_path.write_text(
        project.spec_path.read_text().replace('"log.csv"', '"*.csv"')
    )
    table.to_csv(project.directory / "second.csv", index=False)
    assert get_site_parameters(project.fit_twin()["channels"]["x"]) == pytest.approx(
        np.array(project.sites["falling"]), rel=0.1
    )
