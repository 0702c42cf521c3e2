<testsuite><testcase name="t1"/></testsuite>
