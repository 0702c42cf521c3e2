<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="2" failures="2" skipped="2" tests="7" time="0.114" timestamp="2026-12-26T07:31:36.975180+00:00" hostname="n1"><testcase classname="test_flow" name="test_mass" time="0.001" /><testcase classname="test_flow" name="test_speed" time="0.004"><failure message="assert 1.74 == 1.75">test_flow.py:7: in test_speed
    assert speed == 1.75
E   assert 1.74 == 1.75</failure></testcase><testcase classname="test_flow" name="test_restart" time="0.001"><error message="failed on setup with &quot;OSError: no mesh&quot;">test_flow.py:3: in mesh
    def mesh(): raise OSError("no mesh")
                ^^^^^^^^^^^^^^^^^^^^^^^^
E   OSError: no mesh</error></testcase><testcase classname="test_flow" name="test_slow" time="0.000"><skipped type="pytest.skip" message="unconditional skip">/home/ci/app/test_flow.py:9: unconditional skip</skipped></testcase><testcase classname="test_flow" name="test_known" time="0.000"><skipped type="pytest.xfail" message="" /></testcase><testcase classname="test_flow" name="test_twice" time="0.001"><failure message="assert 1 == 2">test_flow.py:17: in test_twice
    def test_twice(scratch): assert 1 == 2
                             ^^^^^^^^^^^^^
E   assert 1 == 2</failure></testcase><testcase classname="test_flow" name="test_twice" time="0.000"><error message="failed on teardown with &quot;OSError: still in use&quot;">test_flow.py:16: in scratch
    raise OSError("still in use")
E   OSError: still in use</error></testcase></testsuite></testsuites>