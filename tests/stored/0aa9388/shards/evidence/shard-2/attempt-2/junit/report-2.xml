<testsuite><testcase name="t2"/></testsuite>
