import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_sensorrobust import SensorRobustError

REQUIRE_LINE = "require = { max_mae = 1 }\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no check"),
        ("[checks.a]\n" + REQUIRE_LINE, "Did you mean 'check'"),
        ("[check]\n" + REQUIRE_LINE, "Unknown key 'max_mae'"),
        ("[check.a]", "no limit"),
        ("[check.a]\nrequires = {}", "Did you mean 'require'"),
        ("[check.a]\nrequire = { max_mae = inf }", "finite"),
        ("[model]\npth = 'a'\n[check.a]\n" + REQUIRE_LINE, "Did you mean 'path'"),
        ("[check.a]\nrequire = { max_mae_ratio = 2 }", "nothing is perturbed"),
        ("[check.a]\nperturb.noise = 0\nrequire = { max_mae_ratio = 2 }", "nothing is perturbed"),
        ("[check.a]\nby = 'day'\nrequire = { max_feature_share = 1 }", "cannot be grouped"),
        ("[check.a\n", "not valid TOML"),
        ("# é".encode("utf-16"), "UTF-8"),
        ("#" * 1_000_001, "over the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_read_spec_rejects_invalid_spec(parse_spec, text, message):
    with pytest.raises(SensorRobustError, match=message):
        parse_spec(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("perturb = {}", "is empty"),
        ("perturb.additive_drfit = 0.1", "Did you mean 'additive_drift'"),
        ("perturb.additive_drift = [0.1, -0.1]", "reversed"),
        ("perturb.additive_drift = [0.1, 0.1]", "empty"),
        ("perturb.additive_drift = []", r"\[low, high\]"),
        ("perturb.additive_drift = [0, 0.1, 0.2]", "levels = "),
        ("perturb.additive_drift = { levels = [] }", "too few"),
        ("perturb.additive_drift = { range = [0, 1], steps = 1 }", "from 2"),
        ("perturb.additive_drift = { range = [0, 1], shap = 'ramp' }", "Did you mean 'shape'"),
        ("perturb.additive_drift = { range = [0, 1], start = 1 }", "start"),
        ("perturb.site_blocking = [0, 10]", "between 0 and 1"),
        ("fuzz = 5", "fuzz = 5 needs `profiles`, or a range"),
        ("perturb.noise = [0, 1]\nfuzz = 1000000000", "1,000,000,001 points; the maximum is 100,000"),
        (
            "perturb.noise = { range = [0, 1], steps = 999 }\nperturb.spikes = { range = [0, 1], steps = 999 }",
            "998,001 points; the maximum is 100,000",
        ),
    ],
)
def test_read_spec_rejects_invalid_range(parse_spec, text, message):
    with pytest.raises(SensorRobustError, match=message):
        parse_spec(f"[check.a]\n{REQUIRE_LINE}{text}")


def test_read_spec_accepts_crlf_and_byte_order_mark(parse_spec):
    text = f"[check.a]\n{REQUIRE_LINE}"
    assert parse_spec(text.replace("\n", "\r\n").encode("utf-8-sig")).checks == parse_spec(text).checks


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.binary() | st.text('[]."=\n{}checkrequi1', max_size=40))
def test_arbitrary_bytes_raise_sensorrobust_error(parse_spec, text):
    with pytest.raises(SensorRobustError):
        parse_spec(text)
