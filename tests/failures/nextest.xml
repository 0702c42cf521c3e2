<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="4" failures="2" errors="0" uuid="fc3a1965-29fe-4ece-b9d1-623d3750a714" timestamp="2026-12-26T07:24:58.439+00:00" time="0.110">
    <testsuite name="flux" tests="4" disabled="0" errors="0" failures="2">
        <testcase name="conserved" classname="flux" timestamp="2026-12-26T07:24:58.447+00:00" time="0.043">
            <failure message="thread &apos;conserved&apos; (7164) panicked at src/lib.rs:2:26" type="test failure with exit code 101">thread &apos;conserved&apos; (7164) panicked at src/lib.rs:2:26:
assertion `left == right` failed: mass is lost
  left: 6
 right: 7
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace</failure>
            <rerunFailure timestamp="2026-12-26T07:24:58.492+00:00" time="0.012" message="thread &apos;conserved&apos; (7168) panicked at src/lib.rs:2:26" type="test failure with exit code 101">thread &apos;conserved&apos; (7168) panicked at src/lib.rs:2:26:
assertion `left == right` failed: mass is lost
  left: 6
 right: 7
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test conserved ... FAILED

failures:

failures:
    conserved

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.00s

</system-out>
                <system-err>
thread &apos;conserved&apos; (7168) panicked at src/lib.rs:2:26:
assertion `left == right` failed: mass is lost
  left: 6
 right: 7
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </rerunFailure>
            <system-out>
running 1 test
test conserved ... FAILED

failures:

failures:
    conserved

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.02s

</system-out>
            <system-err>
thread &apos;conserved&apos; (7164) panicked at src/lib.rs:2:26:
assertion `left == right` failed: mass is lost
  left: 6
 right: 7
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
        </testcase>
        <testcase name="crashes" classname="flux" timestamp="2026-12-26T07:24:58.446+00:00" time="0.039">
            <failure message="process aborted with signal 6 (SIGABRT)" type="test abort">process aborted with signal 6 (SIGABRT)</failure>
            <rerunFailure timestamp="2026-12-26T07:24:58.489+00:00" time="0.015" message="process aborted with signal 6 (SIGABRT)" type="test abort">process aborted with signal 6 (SIGABRT)
                <system-out>
running 1 test
</system-out>
                <system-err></system-err>
            </rerunFailure>
            <system-out>
running 1 test
</system-out>
            <system-err></system-err>
        </testcase>
        <testcase name="symmetric" classname="flux" timestamp="2026-12-26T07:24:58.504+00:00" time="0.026">
        </testcase>
        <testcase name="flaky" classname="flux" timestamp="2026-12-26T07:24:58.531+00:00" time="0.018">
            <flakyFailure timestamp="2026-12-26T07:24:58.504+00:00" time="0.025" message="thread &apos;flaky&apos; (7173) panicked at src/lib.rs:4:63" type="test failure with exit code 101">thread &apos;flaky&apos; (7173) panicked at src/lib.rs:4:63:
first time
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test flaky ... FAILED

failures:

failures:
    flaky

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 3 filtered out; finished in 0.00s

</system-out>
                <system-err>
thread &apos;flaky&apos; (7173) panicked at src/lib.rs:4:63:
first time
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </flakyFailure>
        </testcase>
    </testsuite>
</testsuites>
