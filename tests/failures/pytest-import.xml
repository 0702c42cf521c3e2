<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="0" skipped="0" tests="1" time="0.278" timestamp="2026-12-26T07:31:37.954534+00:00" hostname="n1"><testcase classname="" name="test_flow" time="0.000"><error message="collection failure">ImportError while importing test module '/home/ci/app/test_flow.py'.
Hint: make sure your test modules/packages have valid Python names.
Traceback:
/usr/lib/python3.13/importlib/__init__.py:88: in import_module
    return _bootstrap._gcd_import(name[level:], package, level)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
test_flow.py:1: in &lt;module&gt;
    import mpi5py
E   ModuleNotFoundError: No module named 'mpi5py'</error></testcase></testsuite></testsuites>