def test_project_without_plugin_use_imports_no_heavy_modules(pytester):
    pytester.makeconftest("""
        import sys

        def pytest_unconfigure():
            heavy_modules = {"numpy", "pandas", "scipy", "sklearn", "torch", "msgspec", "pytest_sensorrobust._pipeline"}
            print("imported:", sorted(heavy_modules & sys.modules.keys()))
    """)
    pytester.makepyfile("def test_passes(): pass\ndef test_fails(): assert False")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=1)
    assert "imported: []" in result.outlines
    lines = [line for line in result.outlines if not line.startswith(("plugins", "rootdir"))]
    assert not [line for line in lines if "sensorrobust" in line]
