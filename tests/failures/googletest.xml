<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="5" failures="2" disabled="1" errors="0" time="0.002" timestamp="2026-12-26T07:24:55.140" name="AllTests">
  <testsuite name="Flux" tests="5" failures="2" disabled="1" skipped="1" errors="0" time="0" timestamp="2026-12-26T07:24:55.142">
    <testcase name="IsSymmetric" file="flux_test.cpp" line="2" status="run" result="completed" time="0" timestamp="2026-12-26T07:24:55.142" classname="Flux" />
    <testcase name="IsConserved" file="flux_test.cpp" line="3" status="run" result="completed" time="0" timestamp="2026-12-26T07:24:55.142" classname="Flux">
      <failure message="flux_test.cpp:3&#x0A;Expected equality of these values:&#x0A;  mass&#x0A;    Which is: 6&#x0A;  7" type=""><![CDATA[flux_test.cpp:3
Expected equality of these values:
  mass
    Which is: 6
  7]]></failure>
    </testcase>
    <testcase name="DISABLED_Slow" file="flux_test.cpp" line="4" status="notrun" result="suppressed" time="0" timestamp="1970-01-01T00:00:00.000" classname="Flux" />
    <testcase name="NeedsGpu" file="flux_test.cpp" line="5" status="run" result="skipped" time="0" timestamp="2026-12-26T07:24:55.142" classname="Flux">
      <skipped message="flux_test.cpp:5&#x0A;no GPU"><![CDATA[flux_test.cpp:5
no GPU]]></skipped>
    </testcase>
    <testcase name="Throws" file="flux_test.cpp" line="6" status="run" result="completed" time="0" timestamp="2026-12-26T07:24:55.142" classname="Flux">
      <failure message="unknown file&#x0A;C++ exception with description &quot;no mesh&quot; thrown in the test body." type=""><![CDATA[unknown file
C++ exception with description "no mesh" thrown in the test body.]]></failure>
    </testcase>
  </testsuite>
</testsuites>
