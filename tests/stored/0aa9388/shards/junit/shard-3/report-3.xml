<testsuite><testcase name="t3"/></testsuite>
