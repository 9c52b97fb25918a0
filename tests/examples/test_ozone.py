def test_ozone_example_passes(copy_example, pytester, reference_lstm):
    copy_example("ozone")
    pytester.runpytest().assert_outcomes(passed=7)
