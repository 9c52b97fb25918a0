"""What the terminal shows of a failing check."""


def test_failure_names_the_channel_with_the_largest_attribution(run_fleet_check):
    result = run_fleet_check('skip_units = ["y", "z"]\nperturb.additive_drift = [0, 0.5]\nrequire = { max_mae = 1 }')
    assert result.check["channel_costs"] == {"a": 1}
    result.stdout.fnmatch_lines(["*costs most: a 100%"])


def test_failing_point_with_many_channels_is_printed_as_a_table(project):
    channel_names = [f"s{index}" for index in range(12)]
    project.write_file(
        "wide.csv", "\n".join([",".join([*channel_names, "gas"]), *(",".join([str(row)] * 13) for row in range(9)), ""])
    )
    project.write_file("features.py", "def get_raw_channels(raw): return raw")
    sensor = '[sensor]\nkind = "recording"\npath = "wide.csv"\nchannels = ["s*"]\ntarget = "gas"\n'
    sensor += 'features = "features:get_raw_channels"\n'
    check = "[check.c]\nperturb.additive_drift = { range = [-0.1, 0.1], per_channel = true }\nbudget = 8\n"
    check += "require = { max_mae = 0.5 }"
    project.write_file("wide.sensor.toml", sensor + check)
    result = project.run_with_reports("--sensor-model=models:get_first_channel")
    result.stdout.fnmatch_lines(
        ["* at additive_drift({12 channels}): mae is 0.8 *", "*channel*additive_drift", "*s0*0.1", "  and 4 more*"]
    )
    assert "features: features.py" in result.report["checks"][0]["files"]
