import pytest


@pytest.fixture
def lstm_option(pytester, reference_lstm):
    """The --sensor-model option for a copy of the reference LSTM."""
    (pytester.path / "lstm.pt").write_bytes(reference_lstm.read_bytes())
    return "--sensor-model=lstm.pt"
