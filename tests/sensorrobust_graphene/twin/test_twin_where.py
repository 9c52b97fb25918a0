"""A twin of a recording that has `where`."""

import numpy as np

from pytest_sensorrobust import load_sensor


def test_twin_omits_rows_that_its_recording_excludes(project):
    table = project.make_table().assign(flag=0)
    table.loc[110:114, ["flag", "falling"]] = 1, 1e6
    keys = 'target = "ppb"\ntime = "time"\nmax_gap = 60\nwhere = { flag = 0, time = { lt = 2025-01-01 } }'
    project.write_recording(table, ["falling"], keys).fit_twin()
    twin = load_sensor("twin", path=project.twin_path, replay=True)
    signals = twin.read({})
    np.testing.assert_allclose(signals.values[:, 0], table.falling[table.flag == 0])
    assert signals.starts.tolist() == [0, 110]
    assert twin.left_out == {"rows excluded by where": 5}
    assert np.abs(load_sensor("twin", path=project.twin_path).read({}).values - 1000).max() < 1000
