from humidity_plugin import condensation

from pytest_sensorrobust.testing import check_operator


def test_condensation_satisfies_operator_contract():
    check_operator(condensation, 0.3)
