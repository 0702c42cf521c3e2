"""Many runs with known outcomes share one state folder, while the cluster and their runners are abused.

lab.py is where it happens, work.py what the jobs do, and runs.py the kinds of run. chaos.py has the faults,
and checks.py and witness.py say what is wrong. driver.py puts them together.
"""
